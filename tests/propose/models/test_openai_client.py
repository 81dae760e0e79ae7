# SPDX-License-Identifier: MIT
"""The real `openai` SDK against a server on the loopback."""

import json
import sys

import pytest

from model_support import PROMPT, Books, LoopbackApi, Response, ask, completion, failure
from qx.base.errors import BadInput, NeedsPerson
from qx.base.progress import Progress
from qx.contract.models import ModelSettings
from qx.propose.models.author_reply import AuthorReply
from qx.propose.models.clients import BadReply, OverBudget, Refused, connect
from qx.propose.models.clients import client as client_module

KEY = "sk-made-up-for-this-test"
WORD = '{"word": "fine"}'
GOOD = completion(WORD)
PAID = {"model": "paid", "prices": {"input": 1, "output": 10, "cache_read": 0.5}}


@pytest.fixture
def api(monkeypatch):
    server = LoopbackApi()
    for name, value in {"OPENAI_API_KEY": KEY, "OPENAI_ORG_ID": KEY, "OPENAI_BASE_URL": server.url}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(client_module, "LONGEST_BACKOFF_S", 0.001)
    yield server
    server.shutdown()
    server.server_close()


def client_of(api, *responses, **settings):
    api.responses = responses
    return connect(ModelSettings(**{"provider": "openai", "base_url": f"{api.url}/v1", "retries": 1} | settings))


def test_a_server_of_ones_own_needs_only_its_url_is_free_and_gets_no_key(api):
    reply, use = ask(client_of(api, GOOD), Books(cap=0))
    [request] = api.requests
    assert (reply.word, use.model, use.usd, use.estimated) == ("fine", "small.gguf", 0, False)
    assert request.path == "/v1/chat/completions" and KEY not in str(request.headers)
    assert [message["role"] for message in request.body["messages"]] == ["system", "user"]
    assert not request.body.keys() & {"max_tokens", "max_completion_tokens"}


def test_the_authors_schema_is_sent_in_strict_form(api):
    client = client_of(api, completion(json.dumps({"title": "t", "hypothesis": "h"})))
    client.ask("author", PROMPT, AuthorReply, Books(), Progress())
    sent = api.requests[0].body["response_format"]["json_schema"]
    assert sent["strict"] and '"default"' not in json.dumps(sent)
    for part in (sent["schema"], *sent["schema"]["$defs"].values()):
        assert (part["required"], part["additionalProperties"]) == (list(part["properties"]), False)


def test_a_paid_model_needs_its_name_and_prices_and_keeps_the_cap(api):
    with pytest.raises(BadInput, match="no default model"):
        client_of(api, base_url=None)
    with pytest.raises(BadInput, match="prices"):
        client_of(api, key_variable="OPENAI_API_KEY")
    client = client_of(api, GOOD, base_url=None, author=PAID)
    assert ask(client, Books(cap=0.1))[1].usd == pytest.approx((600 + 400 * 0.5 + 100 * 10) / 1e6)
    assert KEY in api.requests[0].headers["authorization"] and api.requests[0].body["max_completion_tokens"] < 10_000
    with pytest.raises(OverBudget):
        ask(client, Books(cap=0.01))


@pytest.mark.parametrize(
    ("response", "outcome", "words", "calls"),
    [
        (completion(WORD, "length"), BadReply, "cut off.*context size", 1),
        (completion("I would rather chat.", usage=False), BadReply, "malformed", 1),
        (completion("", refusal="No. "), Refused, "No.", 1),
        (failure(400, "the request exceeds the available context size"), BadReply, "does not fit", 1),
        (failure(401, f"Bad {KEY}"), NeedsPerson, r"credentials.*\[key hidden\]", 1),
        (failure(502), NeedsPerson, "2 attempts.*502", 2),
        (completion(WORD, None), NeedsPerson, "ended before", 2),
        (Response(b'data: {"error": {"code": 503, "message": "Loading"}}\n\n'), NeedsPerson, "503 .Loading", 2),
        (Response(b"data: {oops\n\n"), NeedsPerson, "2 attempts", 2),
    ],
)
def test_each_failure_has_its_outcome(api, response, outcome, words, calls):
    with pytest.raises(outcome, match=words):
        ask(client_of(api, response), Books())
    assert len(api.requests) == calls


def test_a_server_without_schemas_is_asked_without_one(api):
    assert ask(client_of(api, failure(400, "response_format is not supported"), GOOD), Books())[0].word == "fine"
    assert ["response_format" in request.body for request in api.requests] == [True, False]


def test_without_its_package_it_names_the_extra(api, monkeypatch):
    monkeypatch.delitem(sys.modules, "qx.propose.models.clients.openai_sdk", raising=False)
    monkeypatch.setitem(sys.modules, "openai", None)
    with pytest.raises(NeedsPerson, match=r"qx-harness\[openai\]"):
        client_of(api)
