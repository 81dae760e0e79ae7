# SPDX-License-Identifier: MIT
"""What every command has to do alike, tried through each of them."""

import asyncio
import json

import pytest
from mcp import Client
from typer.testing import CliRunner

from beam.beams import family, write_backlog
from qx.base.errors import NeedsPerson
from qx.base.progress import Progress
from qx.cli.main import app
from qx.cli.mcp_server import make_server
from qx.contract.records.experiment import Outcome, Proposal
from qx.contract.workspace import Workspace
from qx.device.session import DeviceSession
from qx.experiment.jobs import TryJob
from qx.experiment.pipeline import PipelineOptions, open_pipeline
from qx.experiment.runner import Runner
from qx.judge.judge import Judge
from qx.packs.results import Results
from qx.record.store import Store
from sample_records import environment, win
from scripted_model import ScriptedModel, variant_reply
from support import PLANTED_SOURCE, commit_all, with_repeats


@pytest.fixture
def qx(planted, monkeypatch):
    """In this process, which has torch loaded already."""
    monkeypatch.chdir(planted)
    monkeypatch.setattr("qx.cli.commands.run.stop_on_signals", lambda: None)
    return lambda *arguments: json.loads(CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout)


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setattr(DeviceSession, "sandboxed", False)


def by_the_author(root):
    patch = Workspace.find(root).patch_to({PLANTED_SOURCE: with_repeats(root, 1)})
    return Proposal(kernel="scale", title="work once", proposer="author", patch=patch)


def test_without_a_sandbox_no_command_runs_a_models_code(planted, tmp_path, qx, no_sandbox):
    with open_pipeline(Workspace.find(planted), Progress(), PipelineOptions()) as pipeline:
        waiting = pipeline.record(win().replace(**dict(by_the_author(planted)), verdict="CANDIDATE"))
    for action in ("accept", "rerun"):
        with pytest.raises(NeedsPerson, match="only in the sandbox"):
            qx("review", action, waiting.id)

    async def ask(tool):
        async with Client(make_server(planted, "cpu")) as client:
            return await client.call_tool(tool, {"kernel": "scale", "source": with_repeats(planted, 1)})

    for tool in ("gate", "try"):
        assert "only in the sandbox" in asyncio.run(ask(tool)).content[0].text

    model = ScriptedModel(tmp_path / "model", author=[variant_reply(with_repeats(planted, 1))])
    model.turn_on(planted)
    write_backlog(planted, family("A"))
    assert [each["reason"] for each in qx("run", "--beam")["experiments"]] == ["needs_sandbox"]
    assert model.prompts() == []


def test_a_record_says_where_its_time_went(planted, tmp_path, qx):
    (tmp_path / "idea.cpp").write_text(with_repeats(planted, 1))
    qx("try", "scale", "--source", str(tmp_path / "idea.cpp"))
    [record] = Store(planted).experiments()
    assert {"gates", "timing"} <= record.stage_seconds.keys()
    assert sum(record.stage_seconds.values()) == pytest.approx(record.seconds, abs=0.6)
    assert [len(samples) for samples in record.timings[0].candidate.samples_us[1:]] == [5] * 9


def test_a_person_may_allow_a_models_code_outside_the_sandbox(planted, no_sandbox):
    (planted / "qx.yaml").write_text("targets: [cpu]\nallow_unsandboxed: true\n")
    with open_pipeline(Workspace.find(planted), Progress(), PipelineOptions()) as pipeline:
        assert pipeline.runner.gate(by_the_author(planted)).passed


def test_tune_records_a_mixed_verdict_before_it_narrows_it(planted, qx, monkeypatch):
    """The verdicts are made up: no planted kernel wins and loses reliably."""
    contract = Workspace.find(planted).kernel("scale").contract
    [wins_at], loses_at = contract.priority_cases("cpu")[:1], contract.guard_cases("cpu")[0]
    timing = win().timings[0]
    timings = [timing.replace(case=wins_at, ratio=4), timing.replace(case=loses_at, ratio=0.5, regresses=True)]

    def judge(self, proposal, seed=None):
        outcome = Outcome("REJECTED", "slower", "") if proposal.refers_to else Outcome("MIXED", "regresses", "")
        return self.experiment(proposal, outcome, timings=timings)

    def run_without_search(self, job, run=Runner.run):
        proposal = job.proposal if job.proposal.refers_to else job.proposal.replace(patch=by_the_author(planted).patch)
        return run(self, TryJob(proposal))

    monkeypatch.setattr(Judge, "judge", judge)
    monkeypatch.setattr(Runner, "run", run_without_search)
    shown = qx("tune", "scale")
    mixed, narrowed = Store(planted).experiments()
    assert (mixed.verdict, narrowed.refers_to, shown["id"]) == ("MIXED", [mixed.id], narrowed.id)
    assert any("/routes/" in path for path in narrowed.patch.paths)


def test_an_imported_win_waits_for_entry_points_that_no_contract_checks(planted, tmp_path, qx):
    (planted / "qx.yaml").write_text("targets: [intel-gpu]\n")
    (planted / PLANTED_SOURCE).write_text(with_repeats(planted, 16) + "void unchecked(sycl::queue& q) {}\n")
    commit_all(planted)
    kept = win().replace(**dict(by_the_author(planted)), verdict="KEPT", incumbent={}, environment=environment())
    (tmp_path / "results.json").write_text(Results(experiments=[kept]).model_dump_json())
    [imported] = qx("import", str(tmp_path / "results.json"))["experiments"]
    assert imported["verdict"] == "CANDIDATE" and "also serves unchecked" in imported["waits"][0]
    assert "kRepeats = 16" in (planted / PLANTED_SOURCE).read_text()
