# SPDX-License-Identifier: MIT
"""Accepting, rerunning and measuring a gain, with the real judge."""

import shutil

import pytest

from qx.base.errors import NeedsPerson
from qx.base.progress import Progress
from qx.cli.output import console
from qx.cli.views.actions import show_rerun
from qx.contract.records.experiment import Proposal
from qx.contract.workspace import Workspace
from qx.device.session import open_session
from qx.experiment.pipeline import PipelineOptions
from qx.judge.judge import Judge
from qx.record.recorder import open_recorder
from qx.review.actions import Reviewer
from qx.review.history import verdict_of
from qx.review.overview import Overview
from support import PLANTED_SOURCE, commit_all, git, make_planted, with_repeats


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    workspace = Workspace.find(make_planted(tmp_path_factory.mktemp("judged") / "planted"))
    patch = workspace.patch_to({PLANTED_SOURCE: with_repeats(workspace.root, 1)})
    with (
        open_recorder(workspace, Progress(), apply=False) as recorder,
        open_session(workspace, "cpu", Progress()) as session,
    ):
        candidate = recorder.record(Judge(session).judge(Proposal(kernel="scale", title="work once", patch=patch)))
    assert candidate.verdict == "CANDIDATE", candidate.explanation
    return workspace.root, candidate


@pytest.fixture
def root(judged, tmp_path):
    return shutil.copytree(judged[0], tmp_path / "planted", symlinks=True)


@pytest.fixture
def candidate(judged):
    return judged[1]


def reviewer(root, **options):
    return Reviewer(Workspace.find(root), Progress(), PipelineOptions(device="cpu", **options))


def add_a_line(path):
    path.write_text(path.read_text() + "UNUSED = 1\n")


def test_accept_lands_on_evidence_that_holds_and_rerun_repeats_it(root, candidate, capsys):
    landed = reviewer(root, commit=True).accept(candidate.id)
    assert (landed.verdict, landed.refers_to, landed.timings) == ("LANDED", [candidate.id], candidate.timings)
    assert landed.id in git(root, "log", "--format=%B", "-1", "--", PLANTED_SOURCE)

    again = reviewer(root).rerun(landed.id)
    assert (again.verdict, again.seed, verdict_of(again)[0]) == ("RECORDED", candidate.seed, "CANDIDATE")
    assert again.timings != candidate.timings and again.comparison.ratio > 2
    show_rerun(console(), landed, again)
    assert capsys.readouterr().out.count(f"{again.comparison.ratio:.2f}×") >= 2
    seen = Overview.read(Workspace.find(root))
    assert (seen.history.waiting, seen.gains[0].ratio) == ([], candidate.speedup)
    assert git(root, "status", "--short", "kernels") == ""


def test_a_changed_incumbent_is_measured_again(root, candidate):
    add_a_line(root / "kernels/scale/reference.py")
    commit_all(root)
    kept = reviewer(root).accept(candidate.id)
    assert kept.verdict == "KEPT" and kept.timings != candidate.timings
    assert "kRepeats = 1;" in (root / PLANTED_SOURCE).read_text()

    add_a_line(root / "kernels/scale/reference.py")
    assert Overview.read(Workspace.find(root)).gains[0].ratio is None
    [overall] = reviewer(root).measure_gains()
    assert Overview.read(Workspace.find(root)).gains[0].ratio == overall.comparison.ratio > 2


def test_nothing_lands_from_a_device_that_is_no_target(root, candidate):
    (root / "qx.yaml").write_text("targets: [intel-gpu]\n")
    with pytest.raises(NeedsPerson, match="not a target"):
        reviewer(root).accept(candidate.id)
    assert git(root, "status", "--short", "kernels") == ""
