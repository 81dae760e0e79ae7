# SPDX-License-Identifier: MIT
"""The command client, against programs of these tests' own."""

import itertools
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import answer_by_files
from model_support import Books, ask
from qx.base.errors import BadInput, NeedsPerson, OutOfTime
from qx.base.progress import Progress
from qx.base.yamlfile import load_model
from qx.contract.models import ModelSettings
from qx.contract.settings import Settings
from qx.propose.models.clients import BadReply, OverBudget, Refused, connect
from qx.propose.models.clients import client as client_module
from scripted_model import ScriptedModel, misbehave, priced, refusal

WORD = {"word": "fine"}
TEXT = json.dumps(WORD)


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    monkeypatch.setattr(client_module, "LONGEST_BACKOFF_S", 0.001)

    def make(*replies, **settings):
        model = ScriptedModel(tmp_path / "model", author=replies)
        return connect(ModelSettings(command=model.command, **{"retries": 1} | settings)), model

    return make


@pytest.mark.parametrize(
    "output",
    [
        TEXT,
        f"\ufeff{TEXT}\r\n",
        f'Like {{"this": ...}}, I mean:\n```json\n{TEXT}\n```\nDone {{}}.',
        f'{{"word": "first thought"}} No, rather {TEXT}',
        priced(WORD, 0.5),
        priced(None, 0.5, result=f"```json\n{TEXT}\n```"),
        json.dumps([{"type": "system"}, priced(WORD, 0.5)]),
    ],
)
def test_plain_fenced_and_wrapped_json_all_read(scripted, output):
    assert ask(scripted(output)[0], Books())[0].word == "fine"


def test_the_prompt_states_the_format_and_tokens_are_estimated(scripted):
    client, model = scripted(WORD)
    _, use = ask(client, Books())
    [prompt] = model.prompts()
    assert all(part in prompt for part in ("The rules.", '"required": ["word"]', "The kernel.", "The task."))
    assert use.estimated
    assert len(prompt) / 5 < use.input_tokens < len(prompt) / 2


def test_reported_usage_is_believed_and_counts_against_the_cap(scripted):
    (client, model), books = scripted(priced(WORD, 0.6)), Books(cap=1)
    _, use = ask(client, books)
    assert (use.model, use.input_tokens, use.usd, use.estimated) == ("scripted", 1000, 0.6, False)
    with pytest.raises(OverBudget):
        ask(client, books)
    assert len(model.prompts()) == 1


def test_a_program_without_prices_is_not_free_and_the_cap_stops_it(scripted):
    (client, model), books = scripted(WORD), Books(cap=0.085)
    assert "no `prices`" in client.billing
    _, use = ask(client, books)
    assert use.usd == pytest.approx((use.input_tokens * 4 + use.output_tokens * 20) / 1e6)
    books.cap = 0.05
    with pytest.raises(OverBudget):
        ask(client, books)
    assert len(model.prompts()) == 1


def test_a_program_that_is_declared_free_runs_without_money(scripted):
    client, _ = scripted(WORD, author={"prices": {"input": 0, "output": 0}})
    assert (ask(client, Books(cap=0), role="author")[1].usd, client.billing) == (0, "")


def test_prices_turn_estimated_tokens_into_money(scripted):
    client, _ = scripted(WORD, author={"prices": {"input": 1, "output": 1}})
    _, use = ask(client, Books())
    assert use.usd == pytest.approx((use.input_tokens + use.output_tokens) / 1e6)


@pytest.mark.parametrize(
    ("output", "outcome", "calls"),
    [
        ("", BadReply, 1),
        ('```json\n{"word": "fi', BadReply, 1),
        ('{"word": "\\ud800"}', BadReply, 1),
        pytest.param('{"a":' * 100_000, BadReply, 1, id="deep"),
        (priced(WORD, "free"), BadReply, 1),
        (priced(WORD, 0.1, stop_reason="max_tokens"), BadReply, 1),
        (priced(None, 0.1, subtype="error_max_structured_output_retries", is_error=True), BadReply, 1),
        (priced(None, 0.1, subtype="error_max_budget_usd", is_error=True), OverBudget, 1),
        (refusal(), Refused, 1),
        (misbehave(priced(None, 0, is_error=True, api_error_status=401), status=1), NeedsPerson, 1),
        (priced(WORD, 0.1, is_error=True, api_error_status=500), NeedsPerson, 2),
        (priced(None, 0.1, subtype="error_during_execution", errors=["broke"]), NeedsPerson, 2),
        (misbehave(WORD, status=7), NeedsPerson, 2),
        (misbehave(WORD, status=127), NeedsPerson, 1),
        (misbehave(priced(None, 0, is_error=True, result="Not logged in. Run /login"), status=1), NeedsPerson, 1),
    ],
)
def test_each_failure_has_its_outcome_and_is_charged(scripted, output, outcome, calls):
    (client, model), books = scripted(output), Books()
    with pytest.raises(outcome) as raised:
        ask(client, books)
    assert type(raised.value) is outcome
    assert len(model.prompts()) == len(books.uses) == calls


def test_overload_is_waited_out(scripted):
    busy = misbehave(priced(None, 0, is_error=True, api_error_status=529), status=1)
    assert ask(scripted(busy, busy, WORD, retries=0)[0], Books())[0].word == "fine"


def test_a_programs_complaint_is_shown_without_keys(scripted, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", "made-up-for-this-test")
    with pytest.raises(NeedsPerson, match=r"status 1 \(no access for \[key hidden\]\)"):
        ask(scripted(misbehave(status=1, stderr="no access for made-up-for-this-test"))[0], Books())


def test_a_program_that_never_ends_is_charged_and_tried_once_more(scripted):
    settings, books = {"command_timeout_s": 0.1, "retries": 5, "author": {"prices": {"input": 0, "output": 1}}}, Books()
    with pytest.raises(NeedsPerson, match=r"2 attempts.*command_timeout_s"):
        ask(scripted(misbehave(sleep_s=600), **settings)[0], books)
    assert [use.usd > 0 for use in books.uses] == [True, True]
    assert ModelSettings().command_timeout_s >= 20 * 60


def test_a_program_that_floods_its_output_is_stopped():
    with pytest.raises(BadReply, match="16 MiB"):
        ask(connect(ModelSettings(command=["sh", "-c", "head -c 20000000 /dev/zero; sleep 600"])), Books())


def test_moving_the_deadline_ends_the_program_and_its_children(tmp_path):
    script = "sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait"
    client, progress = connect(ModelSettings(command=["sh", "-c", script]), root=tmp_path), Progress()
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(ask, client, Books(), progress)
        while not (tmp_path / "pid").exists() and not call.done():
            time.sleep(0.01)
        child = psutil.Process(int((tmp_path / "pid").read_text()))
        progress.deadline = time.monotonic()
        assert isinstance(call.exception(timeout=60), OutOfTime)
    _, alive = psutil.wait_procs([child], timeout=1)
    assert not alive or child.status() == psutil.STATUS_ZOMBIE


def test_a_person_answers_by_files_and_a_half_written_reply_is_not_taken(tmp_path, capsys):
    client = connect(ModelSettings(command=[sys.executable, answer_by_files.__file__, str(tmp_path)]))
    reply, progress = tmp_path / "0001-author.reply.json", Progress(deadline=time.monotonic() + 60)
    reply.write_text(TEXT[:-2])
    with ThreadPoolExecutor(1) as thread:
        call = thread.submit(ask, client, Books(), progress)
        answer_by_files.show_open(tmp_path, 60)
        assert "0001-author.prompt.md  (0001-author.reply.json is not whole" in capsys.readouterr().out
        reply.write_text(TEXT)
        assert call.result()[0].word == "fine"
    assert "The task." in (tmp_path / "0001-author.answered.md").read_text()


def test_a_missing_program_is_found_out_before_the_run(tmp_path):
    with pytest.raises(NeedsPerson, match=r"models\.command.*\./absent"):
        connect(ModelSettings(command=["./absent"]), root=tmp_path)


def test_the_preset_runs_without_tools_in_an_empty_folder_under_the_cap(tmp_path, monkeypatch):
    fake = tmp_path / "claude"
    fake.write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        "seen = [sys.argv[1:], os.listdir(), os.environ['CLAUDE_CODE_MAX_OUTPUT_TOKENS'], sys.stdin.read()]\n"
        f"json.dump(seen, open({str(tmp_path / 'seen')!r}, 'w'))\nprint({json.dumps(priced(WORD, 0.2))!r})\n"
    )
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert connect(ModelSettings()) is None, "a program on PATH is not used until the user turns it on"
    client = connect(ModelSettings(command="claude -p", author={"effort": "low"}))
    assert ask(client, Books(cap=1))[1].usd == 0.2
    arguments, folder, reply_tokens, prompt = json.loads((tmp_path / "seen").read_text())
    after = dict(itertools.pairwise(arguments))
    assert (arguments[0], after["--tools"], after["--output-format"], after["--effort"]) == ("-p", "", "json", "low")
    assert json.loads(after["--json-schema"])["required"] == ["word"]
    assert float(after["--max-budget-usd"]) + int(reply_tokens) * 20e-6 <= 1
    assert folder == [] and "The task." in prompt


@pytest.mark.parametrize(
    ("settings", "variables", "payer", "key"),
    [
        ({}, {}, "logged in to pays. ANTHROPIC_API_KEY is not passed on", "none"),
        ({"key_variable": "ANTHROPIC_API_KEY"}, {}, "account of ANTHROPIC_API_KEY pays", "ambient"),
        ({"key_variable": "TEAM"}, {"TEAM": "team"}, "account of TEAM pays", "team"),
        ({}, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "AWS account pays", "none"),
    ],
)
def test_the_preset_says_who_pays_and_gets_only_a_named_key(tmp_path, monkeypatch, settings, variables, payer, key):
    fake = tmp_path / "claude"
    fake.write_text("""#!/bin/sh\necho '{"word": "'${ANTHROPIC_API_KEY:-none}'"}'\n""")
    fake.chmod(0o755)
    for name, value in ({"PATH": str(tmp_path), "ANTHROPIC_API_KEY": "ambient"} | variables).items():
        monkeypatch.setenv(name, value)
    client = connect(ModelSettings(command="claude -p", **settings))
    assert payer in client.billing
    assert ask(client, Books())[0].word == key


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("command: python ask.py", r"qx.yaml:2: models.command: .*Give a list"),
        ("command: [ask]\n  provider: vertex", r"qx.yaml:2: models.command: .*Remove one"),
        ("author: {efort: low}", "Did you mean 'effort'"),
        ("max_usd: -1", "qx.yaml:2: models.max_usd"),
        ("base_url: localhost", "qx.yaml:2: models.base_url"),
    ],
)
def test_bad_settings_name_the_line(text, words):
    with pytest.raises(BadInput, match=words):
        load_model(Settings, f"models:\n  {text}\n", "qx.yaml")


def test_the_sdk_is_loaded_only_when_it_is_needed():
    program = (
        "import sys, qx.propose.models.advisor, qx.propose.models.clients as c;"
        "c.connect(c.ModelSettings(command=['sh']));"
        "sys.exit('anthropic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
