# SPDX-License-Identifier: MIT
"""When an action goes back to the judge, and with which files. A stand-in gives the verdicts that are hard to plant."""

import random
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from made_up_records import DEVICE, ENVIRONMENT, measurement
from qx.base.errors import NeedsPerson
from qx.base.progress import Progress
from qx.cli.output import console
from qx.cli.views.actions import show_rerun
from qx.contract.records.experiment import Experiment, Proposal
from qx.contract.workspace import Workspace
from qx.experiment.pipeline import PipelineOptions
from qx.experiment.runner import Runner
from qx.record.recorder import open_recorder
from qx.review.actions import Reviewer
from support import PLANTED_SOURCE, commit_all, with_repeats


class StandInJudge:
    def __init__(self, workspace):
        self.workspace, self.device, self.progress = workspace, DEVICE, Progress()
        self.environment, self.asked = ENVIRONMENT, []
        self.session = SimpleNamespace(environment=lambda: self.environment, sandboxed=True)
        self.outcome = {"verdict": "CANDIDATE", "reason": "faster"}

    def opened_on(self, workspace, device, progress, need_target):
        self.workspace = workspace
        return nullcontext(Runner(self))

    def incumbent_hashes(self, kernel_name):
        return {}

    def gate(self, kernel_name, patch, seed, large):
        return SimpleNamespace(passed=False, explanation="It does not build.")

    def judge(self, proposal, seed=None):
        self.asked.append((self.workspace.read(PLANTED_SOURCE), proposal.patch.after[PLANTED_SOURCE], seed))
        setting = {"explanation": "", "device": DEVICE.name, "environment": self.environment, "seed": 7}
        return Experiment.of(proposal, **setting | measurement(random.Random(0), 3, cases=1) | self.outcome)


@pytest.fixture
def judge(planted, monkeypatch):
    (planted / "qx.yaml").write_text("targets: [intel-gpu]\n")
    stand_in = StandInJudge(Workspace.find(planted))
    monkeypatch.setattr("qx.experiment.pipeline.open_runner", stand_in.opened_on)
    return stand_in


@pytest.fixture
def reviewer(judge):
    return Reviewer(judge.workspace, Progress(), PipelineOptions())


def judged(judge, apply=False, **changes):
    patch = judge.workspace.patch_to({PLANTED_SOURCE: with_repeats(judge.workspace.root, 1)})
    experiment = judge.judge(Proposal(kernel="scale", title="work once", patch=patch))
    judge.asked.clear()
    with open_recorder(judge.workspace, Progress(), apply=apply) as recorder:
        return recorder.record(experiment.model_copy(update=changes))


def add_a_remark(root):
    (root / PLANTED_SOURCE).write_text((root / PLANTED_SOURCE).read_text() + "// mine\n")
    commit_all(root)


@pytest.mark.parametrize(
    "then",
    [
        {"device": "Another GPU"},
        {"environment": ENVIRONMENT.model_copy(update={"compiler": "older"})},
        {"gates": {"oracle": "pass", "parity": "pass", "ctest": "not_run"}},
    ],
)
def test_doubtful_evidence_gives_way_to_the_new_verdict(planted, judge, reviewer, then):
    candidate = judged(judge, **then)
    judge.outcome = {"verdict": "REJECTED", "reason": "slower"}
    assert reviewer.accept(candidate.id).verdict == "REJECTED"
    assert "kRepeats = 16" in (planted / PLANTED_SOURCE).read_text()


def test_a_rerun_that_disagrees_makes_accept_measure_again(judge, reviewer, capsys):
    candidate = judged(judge)
    judge.outcome = {"verdict": "INCONCLUSIVE", "reason": "overlap"}
    show_rerun(console(), candidate, reviewer.rerun(candidate.id))
    assert "INCONCLUSIVE: within" in capsys.readouterr().out
    assert reviewer.accept(candidate.id).verdict == "INCONCLUSIVE" and len(judge.asked) == 2


def test_an_applied_win_is_rerun_against_todays_files_without_it(planted, judge, reviewer):
    original = with_repeats(planted, 16)
    kept = judged(judge, apply=True)
    add_a_remark(planted)
    assert reviewer.rerun(kept.id).reason == "rerun"
    assert judge.asked == [(original + "// mine\n", (planted / PLANTED_SOURCE).read_text(), kept.seed)]


def test_a_win_whose_code_no_longer_runs_is_rerun_on_the_files_that_it_found(planted, judge, reviewer, monkeypatch):
    before, win = judge.workspace.read(PLANTED_SOURCE), judged(judge, apply=True)
    add_a_remark(planted)

    def only_as_found(proposal, seed=None):
        runs = judge.workspace.read(PLANTED_SOURCE) == before
        return StandInJudge.judge(judge, proposal, seed).replace(**{} if runs else {"reason": "no_change"})

    monkeypatch.setattr(judge, "judge", only_as_found)
    assert "is a win (faster)" in reviewer.rerun(win.id).explanation


def test_a_rerun_takes_back_a_rejection(judge, reviewer):
    candidate = judged(judge)
    reviewer.reject(candidate.id, "too clever")
    assert reviewer.accept(reviewer.rerun(candidate.id).id).verdict == "KEPT"


def test_a_revert_that_makes_untried_code_must_pass_the_gates(planted, judge, reviewer):
    kept = judged(judge, apply=True)
    add_a_remark(planted)
    with pytest.raises(NeedsPerson, match="does not build"):
        reviewer.revert(kept.id)
    assert "kRepeats = 1;" in (planted / PLANTED_SOURCE).read_text()


@pytest.mark.parametrize("action", ["accept", "rerun"])
def test_a_models_code_is_not_judged_again_outside_the_sandbox(planted, judge, reviewer, action):
    candidate = judged(judge, proposer="author", device="Another GPU")
    judge.session.sandboxed = False
    with pytest.raises(NeedsPerson, match="only in the sandbox"):
        getattr(reviewer, action)(candidate.id)
    assert judge.asked == []
