# SPDX-License-Identifier: MIT
"""The real SDK against a server on the loopback."""

import base64
import json
import logging
import socket
import struct
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from model_support import Books, LoopbackApi, Response, ask, error_body, events, failure, stream
from qx.base.errors import BadInput, NeedsPerson, OutOfTime
from qx.base.progress import Progress
from qx.base.yamlfile import load_model
from qx.contract.models import ModelSettings
from qx.contract.settings import Settings
from qx.propose.models.clients import BadReply, OverBudget, Refused, connect, why_no_model
from qx.propose.models.clients import client as client_module

KEY = "sk-made-up-for-this-test"
WORD = '{"word": "fine"}'
GOOD = stream(events(WORD))
THINKING = {"type": "thinking", "thinking": '{"word": "thought"}', "signature": ""}
REDACTED = {"type": "redacted_thinking", "data": "x"}


@pytest.fixture
def api(monkeypatch):
    server = LoopbackApi()
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(client_module, "LONGEST_BACKOFF_S", 0.001)
    yield server
    server.shutdown()
    server.server_close()


def client_of(api, *responses, **settings):
    api.responses = responses
    return connect(ModelSettings(**{"retries": 2} | settings))


def test_a_call_streams_with_a_schema_and_cache_marks_and_is_charged(api):
    books = Books()
    reply, use = ask(client_of(api, GOOD, author={"effort": "HIGH"}), books)
    body = api.requests[0].body
    assert reply.word == "fine"
    assert (body["model"], body["stream"], body["output_config"]["effort"]) == ("claude-opus-5-6", True, "high")
    assert body["output_config"]["format"]["schema"]["required"] == ["word"]
    assert '"word"' in body["system"][0]["text"]
    blocks = [*body["system"], *body["messages"][0]["content"]]
    assert ["cache_control" in block for block in blocks] == [True, True, False]
    assert not body.keys() & {"temperature", "thinking", "tool_choice"}
    assert (use.model, use.input_tokens, use.output_tokens) == ("claude-that-answered", 1000, 100)
    assert use.usd == pytest.approx((1000 * 4 + 100 * 20 + 2000 * 8 + 5000 * 0.2) / 1e6)
    assert books.uses == [use]
    assert use.transcript and "The task." in books.transcripts[0] and WORD in books.transcripts[0]


def test_each_role_has_its_model_and_prices(api):
    client = client_of(api, GOOD, advisor={"model": "local", "prices": {"input": 0, "output": 1}})
    assert ask(client, Books(), role="advisor")[1].usd == pytest.approx(100 / 1e6)
    assert api.requests[0].body["model"] == "local"


def test_a_model_without_a_price_is_refused_before_any_call(api):
    with pytest.raises(BadInput, match=r"models\.author.*prices"):
        client_of(api, author={"model": "unheard-of"})


def test_a_key_is_no_consent_and_the_line_that_the_message_shows_is(api):
    unasked = load_model(Settings, "targets: [cpu]\n", "qx.yaml").models
    assert connect(unasked) is None
    line = why_no_model(unasked).split("`")[1]
    assert connect(load_model(Settings, f"targets: [cpu]\n{line}\n", "qx.yaml").models)
    assert not api.requests


@pytest.mark.parametrize("said", ["output_config.format: Extra inputs are not permitted", "structured_outputs is off"])
def test_a_provider_without_structured_replies_is_asked_without_a_schema_from_then_on(api, said):
    client = client_of(api, failure(400, said), GOOD)
    assert [ask(client, Books())[0].word for _ in range(2)] == ["fine", "fine"]
    assert ["output_config" in request.body for request in api.requests] == [True, False, False]


def test_a_reply_from_one_region_costs_more(api):
    sent = events(WORD)
    sent[0]["message"]["usage"]["inference_geo"] = "us"
    client = client_of(api, GOOD, stream(sent))
    anywhere, regional = (ask(client, Books())[1].usd for _ in range(2))
    assert regional == pytest.approx(1.1 * anywhere)


def test_credentials_decide_whether_there_is_a_client(api, monkeypatch, tmp_path):
    asked_for = ModelSettings(provider="anthropic")
    assert connect(asked_for, no_model=True) is None
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert connect(asked_for) is None and "ANTHROPIC_API_KEY" in why_no_model(asked_for)
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    assert "claude-opus-5-6" in connect(asked_for).description
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN")
    monkeypatch.setenv("ANTHROPIC_PROFILE", "missing")
    with pytest.raises(NeedsPerson, match="missing"):
        connect(asked_for)
    assert not api.requests


def test_a_profile_on_disk_counts_as_credentials(api, monkeypatch, tmp_path):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))
    files = {"configs": {"authentication": {"type": "user_oauth"}}, "credentials": {"access_token": KEY}}
    for folder, content in files.items():
        (tmp_path / folder).mkdir(mode=0o700)
        (tmp_path / folder / "default.json").touch(mode=0o600)
        (tmp_path / folder / "default.json").write_text(json.dumps(content))
    with pytest.raises(NeedsPerson, match=r"401 \(Bad \[key hidden\]"):
        ask(client_of(api, failure(401, f"Bad {KEY}")), Books())


def test_a_base_url_gets_only_the_key_that_is_named_for_it(api):
    ask(client_of(api, GOOD, base_url=api.url), Books())
    ask(client_of(api, GOOD, base_url=api.url, key_variable="ANTHROPIC_API_KEY"), Books())
    assert [KEY in str(request.headers) for request in api.requests] == [False, True]
    with pytest.raises(NeedsPerson, match="key_variable"):
        client_of(api, base_url=api.url, key_variable="QX_NOT_SET")


@pytest.mark.parametrize(
    ("response", "words"),
    [
        *((failure(status), "credentials") for status in (401, 403)),
        (failure(402), "spend limit"),
        (failure(400, "This model requires data retention."), "needs data retention.*name another model"),
        *((failure(429, code=f"{kind}_spend_limit_reached"), "spend limit") for kind in ("enforced", "contract")),
        *((failure(status), "Check `models`") for status in (400, 404, 412, 413, 422, 431, 499)),
        (failure(500, headers={"x-should-retry": "false"}), "Check `models`"),
        (stream([error_body("authentication_error")]), "credentials"),
    ],
)
def test_what_waiting_cannot_mend_stops_for_a_person_at_once(api, response, words):
    books = Books()
    with pytest.raises(NeedsPerson, match=words):
        ask(client_of(api, response), books)
    assert (len(api.requests), books.uses) == (1, [])


@pytest.mark.parametrize(
    "response",
    [failure(429), failure(529), *(stream([error_body(kind)]) for kind in ("overloaded_error", "rate_limit_error"))],
)
def test_overload_is_waited_out_beyond_the_retries(api, response):
    notes = []
    reply, _ = ask(client_of(api, response, response, GOOD, retries=0), Books(), Progress(on_note=notes.append))
    assert (reply.word, len(notes)) == ("fine", 2)


def test_overload_without_a_deadline_is_not_waited_out_for_ever(api, monkeypatch):
    monkeypatch.setattr(client_module, "PATIENCE_WITHOUT_DEADLINE_S", 0)
    with pytest.raises(NeedsPerson, match="529"):
        ask(client_of(api, failure(529)), Books())


BROKEN_STREAMS = {
    "closes early": stream(events(WORD)[:-2]),
    "connection drops": stream(events(WORD)[:3], "broken"),
    "error event": stream([*events(WORD)[:3], error_body("api_error")]),
    "null event": stream([*events(WORD)[:3], {"type": "content_block_delta", "delta": None}]),
}
FAILURES = {
    **{str(status): failure(status) for status in (408, 409, 500, 501, 502, 503, 504)},
    "told to retry": failure(400, headers={"x-should-retry": "true"}),
    "empty": stream([]),
    "no event lines": Response(b'data: {"type": "message_stop"}\n\n'),
    "not JSON": Response(b"event: message_start\ndata: {oops\n\n"),
    "null message": stream([{"type": "message_start", "message": None}]),
    "a web page": Response(b"<html>Hello</html>"),
    **BROKEN_STREAMS,
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failing_endpoint_gets_bounded_retries_and_then_a_person(api, name):
    with pytest.raises(NeedsPerson, match="no reply in 2 attempts"):
        ask(client_of(api, FAILURES[name], retries=1), Books())
    assert len(api.requests) == 2


@pytest.mark.parametrize("name", BROKEN_STREAMS)
def test_a_broken_stream_is_charged_and_asked_again(api, name):
    books = Books()
    reply, use = ask(client_of(api, BROKEN_STREAMS[name], stream(events('{"word": "second"}'))), books)
    assert reply.word == "second"
    assert [charged.estimated for charged in books.uses] == [True, False]
    assert (use.input_tokens, use.usd) == (2000, pytest.approx(25 - books.usd_left()))


def test_a_malformed_url_is_a_message(api):
    with pytest.raises(NeedsPerson, match="URL"):
        client_of(api, base_url="http://127.0.0.1:port")


def test_a_port_where_nothing_listens(api):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(NeedsPerson, match=r"3 attempts: the connection to 127\.0\.0\.1"):
            ask(client_of(api, base_url=f"http://127.0.0.1:{silent.getsockname()[1]}"), Books())


@pytest.mark.parametrize(
    "stop_reason",
    [
        "max_tokens",
        "tool_use",
        "pause_turn",
        "model_context_window_exceeded",
        "schema_enforcement_failed",
        "server_timeout",
        "compaction",
    ],
)
def test_a_reply_that_did_not_end_is_charged_and_not_used_even_if_it_parses(api, stop_reason):
    books = Books()
    with pytest.raises(BadReply, match=stop_reason) as raised:
        ask(client_of(api, stream(events(WORD, stop_reason=stop_reason))), books)
    assert books.uses == [raised.value.use] and raised.value.use.usd > 0


@pytest.mark.parametrize("category", ["frontier_llm", None])
def test_a_refusal_is_its_own_outcome_and_is_not_retried(api, category):
    details = {"type": "refusal", "category": category, "explanation": "Not this."}
    with pytest.raises(Refused) as raised:
        ask(client_of(api, stream(events('{"wo', stop_reason="refusal", stop_details=details))), Books())
    assert (raised.value.category, raised.value.explanation) == (category or "uncategorized", "Not this.")
    assert len(api.requests) == 1 and raised.value.use.usd > 0


@pytest.mark.parametrize(
    "sent",
    [
        events(THINKING, WORD),
        events(WORD, THINKING),
        events(REDACTED, '{"word": ', '"fine"}'),
        events("Here it is:", f"```json\n{WORD}\n```"),
        events({"type": "text", "text": None}, WORD, stop_reason="stop_sequence"),
    ],
)
def test_text_is_found_among_any_blocks(api, sent):
    assert ask(client_of(api, stream(sent)), Books())[0].word == "fine"


@pytest.mark.parametrize("blocks", [[], [THINKING], [REDACTED], ["null"], ['```json\n{"word": "fi'], ['{"word": 3}']])
def test_a_reply_without_a_whole_answer_is_malformed(api, blocks):
    with pytest.raises(BadReply, match="malformed") as raised:
        ask(client_of(api, stream(events(*blocks))), Books())
    assert raised.value.use.output_tokens == 100


def as_dear_as_allowed(body):
    """One token for each byte of the request's text, written to the cache where that is marked, and a full reply."""
    cached = len(body["system"][0]["text"]) + len(json.dumps(body["output_config"]))
    sent = events(WORD, output_tokens=body["max_tokens"])
    sent[0]["message"]["usage"] = {"input_tokens": 20, "output_tokens": 1, "cache_creation_input_tokens": cached}
    sent[0]["message"]["usage"]["inference_geo"] = "us"
    return stream(sent)


def test_calls_in_several_threads_cannot_overshoot_the_cap(api):
    client, books = client_of(api, as_dear_as_allowed), Books(cap=3)
    with ThreadPoolExecutor(5) as threads:
        endings = [call.exception() for call in [threads.submit(ask, client, books) for _ in range(5)]]
    assert sorted(type(ending).__name__ for ending in endings) == ["NoneType"] * 3 + ["OverBudget"] * 2
    assert 0 <= books.usd_left() < 0.1
    assert len(api.requests) == 3


def test_a_reply_that_the_cap_cut_short_is_not_the_models_fault(api):
    with pytest.raises(OverBudget) as raised:
        ask(client_of(api, stream(events("{", stop_reason="max_tokens"))), Books(cap=0.5))
    assert raised.value.use.usd > 0


@pytest.mark.parametrize("hanging", [False, True])
def test_a_call_in_a_thread_ends_when_the_deadline_moves(api, hanging):
    response = stream(events(WORD)[:3], "hanging") if hanging else failure(429, headers={"retry-after": "4000000"})
    client, progress, books = client_of(api, response), Progress(deadline=time.monotonic() + 600), Books()
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(ask, client, books, progress)
        assert api.asked.wait(60)
        progress.deadline = time.monotonic() + 0.5
        assert isinstance(call.exception(timeout=60), OutOfTime)
    assert len(api.requests) == 1
    if hanging:
        assert api.hung_up.wait(60)


def test_a_key_that_the_server_echoes_reaches_nothing(api, caplog):
    books, notes = Books(), []
    caplog.set_level(logging.INFO)
    echoes = [failure(500, KEY), stream(events(json.dumps({"word": KEY}))), failure(401, "x" * 490 + KEY)]
    client = client_of(api, *echoes)
    reply, _ = ask(client, books, Progress(on_note=notes.append))
    with pytest.raises(NeedsPerson) as raised:
        ask(client, books)
    assert KEY[:8] not in repr([reply, books, notes, raised.value, client.description, caplog.text])


def aws_frame(event):
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
        for name, value in ((b":event-type", b"chunk"), (b":message-type", b"event"))
    )
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


@pytest.mark.parametrize(
    ("provider", "response", "path"),
    [
        ("bedrock", Response(b"".join(map(aws_frame, events(WORD)))), "/model/global.anthropic.claude-opus-5-6/"),
        ("vertex", GOOD, "/projects/mine/locations/here/publishers/anthropic/models/claude-opus-5-6:"),
    ],
)
def test_the_clouds(api, monkeypatch, provider, response, path):
    # A token, a region and a project are all given, so the clouds' libraries look for none.
    for name, value in {"AWS_REGION": "here", "CLOUD_ML_REGION": "here", "ANTHROPIC_VERTEX_PROJECT_ID": "mine"}.items():
        monkeypatch.setenv(name, value)
    client = client_of(api, response, provider=provider, base_url=api.url, key_variable="ANTHROPIC_API_KEY")
    reply, use = ask(client, Books())
    is_regional = provider == "vertex"
    assert reply.word == "fine" and use.usd == pytest.approx(0.023 * (1.1 if is_regional else 1))
    assert ("regional" in client.billing) == is_regional
    assert path in api.requests[0].path


def test_a_cloud_without_its_package_names_the_extra(api, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    with pytest.raises(NeedsPerson, match=r"anthropic\[bedrock\]"):
        client_of(api, provider="bedrock", base_url=api.url)
