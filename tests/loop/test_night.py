# SPDX-License-Identifier: MIT
"""A run with a model that fails, on simulated devices: one by itself, and several as under Ray."""

import threading
import time
from contextlib import nullcontext

import pytest

from beam.beams import add_kernel, decided, family, write_backlog
from qx.base.errors import OutOfTime
from qx.contract.records.experiment import ProfileReport
from qx.contract.workspace import Workspace
from qx.experiment.jobs import ProfileJob
from qx.experiment.pipeline import PipelineOptions
from qx.fleet.scheduler import ManyDevices
from qx.loop.credit import DraftJob
from qx.loop.loop import OneDevice
from qx.loop.phases import Watcher
from qx.loop.run import RunOptions, work_beam
from qx.propose.models.clients import client as client_module
from sample_records import environment, record, win
from scripted_model import ScriptedModel, misbehave, priced, variant_reply
from simulated_fleet import SimulatedFleet, SimulatedRunner
from support import commit_all, git, with_repeats

either_loop = pytest.mark.parametrize("devices", [1, 2])


def loses(runner, job):
    if isinstance(job, ProfileJob):
        report = ProfileReport(case=win().timings[0].case, bottleneck="launch", conclusion="", figures={})
        return record("x0", reason="profile", profile=report)
    return record("x0", verdict="REJECTED", reason="slower")


def runs_out_of_time(runner, job):
    if isinstance(job, DraftJob):
        raise OutOfTime
    return loses(runner, job)


def answer(status):
    return misbehave(priced(None, 0, is_error=True, api_error_status=status, result=f"Error {status}"), status=1)


def run(root, outcome=loses, devices=1, commit=False, **options):
    runners = [SimulatedRunner(root, f"n{at}", environment(), outcome) for at in range(devices)]
    loop = OneDevice(runners[0]) if devices == 1 else ManyDevices(SimulatedFleet(runners))
    options = RunOptions(time.monotonic(), PipelineOptions(apply=True, commit=commit), **options)
    return work_beam(Workspace.find(root), options, Watcher(), lambda pipeline: nullcontext(loop))


def tried(result):
    return [(each.family, each.proposer) for each in result.experiments if each.step]


@pytest.fixture
def script(planted, tmp_path):
    (planted / "qx.yaml").write_text("targets: [intel-gpu]\n")
    add_kernel(planted, "other")
    write_backlog(planted, family("Prose", "write it once"), family("Search", "tune plain", "other"))

    def turn_on(*failures):
        drafts = [priced(variant_reply(with_repeats(planted, n), title=f"Draft {n}"), 0.25) for n in (1, 2)]
        model = ScriptedModel(tmp_path / "model", author=[*failures, *drafts])
        model.turn_on(planted, retries=0)
        return model

    return turn_on


@either_loop
def test_while_the_model_is_down_the_searches_go_on_and_then_its_steps_resume(planted, script, devices, monkeypatch):
    monkeypatch.setattr(client_module, "LONGEST_BACKOFF_S", 0.2)
    model = script(*[answer(502)] * 4)
    result = run(planted, devices=devices)
    assert tried(result) == [("Search", "search"), ("Prose", "author")]
    assert (result.stop.reason, len(model.prompts())) == ("beam_empty", 5)
    assert not any(each.verdict == "DEFERRED" for each in result.experiments)


@either_loop
def test_an_outage_that_outlasts_the_budget_marks_no_idea_as_tried(planted, script, devices, monkeypatch):
    monkeypatch.setattr(client_module, "_wait_s", lambda error, attempts: 4000)
    script(answer(503))
    result = run(planted, devices=devices, budget_s=3600)
    assert (tried(result), result.error, result.stop.reason) == ([("Search", "search")], None, "budget")
    assert "still down" in result.stop.explanation and "503" in result.stop.explanation
    assert tried(run(planted, devices=devices)) == [("Prose", "author")]


def test_bad_credentials_stop_the_run_for_a_person(planted, script):
    script(answer(401))
    result = run(planted)
    assert (result.error.status, result.stop.reason) == (3, "needs_person")
    assert ("Prose", "author") not in tried(result)


@either_loop
def test_a_paid_draft_outlives_its_run_and_is_judged_once_even_with_no_money_left(planted, script, devices):
    model = script()
    first = run(planted, runs_out_of_time, devices, family="Prose")
    assert (tried(first), first.stop.reason) == ([], "budget")
    second = run(planted, devices=devices, family="Prose", max_usd=0.25)
    [judged] = second.experiments
    assert (judged.title, [use.usd for use in judged.model_use], second.spending.uses) == ("Draft 1", [0.25], [])
    assert len(model.prompts()) == 1 and not list(planted.glob(".git/qx-local-*/drafts/*"))


def test_the_next_candidate_is_drafted_while_the_device_judges_the_last(planted, script):
    model, asked_twice = script(), threading.Event()
    write_backlog(planted, family("Prose", "write it once; write it wider"))

    def judges_until_the_model_is_asked_again(runner, job):
        deadline = time.monotonic() + 30
        while isinstance(job, DraftJob) and not asked_twice.is_set() and time.monotonic() < deadline:
            if len(model.prompts()) == 2:
                asked_twice.set()
            time.sleep(0.01)
        assert asked_twice.is_set() or not isinstance(job, DraftJob)
        return loses(runner, job)

    result = run(planted, judges_until_the_model_is_asked_again)
    assert [each.title for each in result.experiments if each.step] == ["Draft 1", "Draft 2"]
    assert len(model.prompts()) == 2 and '"Draft 1" has no verdict yet' in model.prompts()[1]


def test_a_draft_meets_a_tuned_incumbent_and_a_new_family_hears_of_the_others(planted, script):
    model = script()
    write_backlog(planted, family("First", "write it once"))
    tune, profile, draft = run(planted).experiments
    assert (tune.proposer, tune.step, profile.reason, draft.proposer) == ("search", None, "profile", "author")
    assert decided(tune, "tuned_incumbent").outcome == "tune_first"
    write_backlog(planted, family("Second", "write it wider"))
    assert [each.proposer for each in run(planted).experiments] == ["author"]
    assert '"Draft 1": REJECTED (slower)' in model.prompts()[1]


def test_a_colleagues_clone_starts_with_none_of_this_users_spending(planted, script, tmp_path):
    script()
    commit_all(planted)
    assert run(planted, commit=True, family="Prose").spending.spent_usd == 0.25
    git(tmp_path, "clone", "-q", planted, "clone")
    git(tmp_path / "clone", "config", "user.email", "colleague@example.invalid")
    git(tmp_path / "clone", "config", "user.name", "colleague")
    assert [run(root, family="Search").spending.spent_usd for root in (tmp_path / "clone", planted)] == [0, 0.25]


def test_a_draft_that_is_written_meanwhile_is_built_before_its_turn(planted, script):
    script()
    write_backlog(planted, family("Prose", "write it once; write it again"))

    def loses_once_the_draft_is_there(runner, job):
        deadline = time.monotonic() + 30
        while isinstance(job, DraftJob) and not runner.built_ahead and time.monotonic() < deadline:
            time.sleep(0.02)
        return loses(runner, job)

    runner = SimulatedRunner(planted, "n0", environment(), loses_once_the_draft_is_there)
    options = RunOptions(time.monotonic(), PipelineOptions(apply=True))
    work_beam(Workspace.find(planted), options, Watcher(), lambda pipeline: nullcontext(OneDevice(runner)))
    judged = [job.proposal.patch for job in runner.jobs if isinstance(job, DraftJob)]
    assert runner.built_ahead[0].patch.files and runner.built_ahead[0].patch in judged
