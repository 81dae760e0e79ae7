# SPDX-License-Identifier: MIT
"""Rejecting, reverting and carrying patches: real git and the real recorder, on invented verdicts."""

import contextlib
import os
import pty
import subprocess
import sys

import pytest

from made_up_records import DEVICE, record
from qx.base.errors import BadInput, NeedsPerson
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Workspace
from qx.experiment.pipeline import PipelineOptions
from qx.propose.patches import candidates
from qx.propose.patches.rebase import Conflict
from qx.record.documents.findings import read_findings
from qx.record.recorder import open_recorder
from qx.record.store import Store
from qx.review.actions import Reviewer
from qx.review.carry import carried, rewound
from qx.review.history import ReviewHistory
from support import PLANTED_SOURCE, commit_all, git, qx_json, with_repeats

NOTEBOOK = "perf/optimization_status.md"


@pytest.fixture
def workspace(planted):
    return Workspace.find(planted)


def win(workspace, number, patch, apply=True):
    with open_recorder(workspace, Progress(), apply=apply, commit=apply) as recorder:
        passed = {"oracle": "pass", "parity": "pass"}
        return recorder.record(record(number, "CANDIDATE", "faster", speedup=3.0, patch=patch, gates=passed))


def history_of(workspace):
    return ReviewHistory(Store(workspace.root).experiments(), workspace)


def repeating(workspace, repeats):
    return workspace.patch_to({PLANTED_SOURCE: with_repeats(workspace.root, repeats)})


def routing(workspace, repeats):
    return candidates.routed_to(
        workspace.kernel("scale"), DEVICE, Setting(variant="plain", knobs={"kRepeats": repeats})
    )


def test_a_rejection_reaches_the_findings_and_changes_no_old_entry(planted, workspace):
    candidate = win(workspace, 1, repeating(workspace, 1), apply=False)
    old_record = Store(planted).path_of(candidate).read_bytes()
    old_entry = (planted / NOTEBOOK).read_text().rpartition("\n## ")[2]
    rejection = qx_json(planted, "review", "reject", candidate.id, "--why", "too clever")
    assert (rejection["verdict"], rejection["reason"], rejection["refers_to"]) == (
        "REJECTED",
        "by_person",
        [candidate.id],
    )
    assert any("too clever" in finding.text for finding in read_findings(planted).rejections)
    assert (
        old_entry in (planted / NOTEBOOK).read_text() and Store(planted).path_of(candidate).read_bytes() == old_record
    )
    assert git(planted, "status", "--short", "kernels") == "" and git(planted, "rev-list", "--count", "HEAD") == "1\n"
    for action in (
        lambda reviewer: reviewer.reject(candidate.id, "again"),
        lambda reviewer: reviewer.accept(candidate.id),
    ):
        with pytest.raises(BadInput, match=rejection["id"]):
            action(Reviewer(workspace, Progress(), PipelineOptions()))


def test_reverts_go_newest_first_and_commit_only_their_own(planted, workspace):
    first = win(workspace, 1, routing(workspace, 96))
    second = win(workspace, 2, routing(workspace, 1))
    (planted / "notes.txt").write_text("mine")
    git(planted, "add", "notes.txt")
    reviewer = Reviewer(workspace, Progress(), PipelineOptions(commit=True))
    with pytest.raises(NeedsPerson, match=f"Revert {second.id} first"):
        reviewer.revert(first.id)
    with pytest.raises(BadInput, match="qx review revert"):
        reviewer.reject(second.id, "no")
    reverts = [reviewer.revert(each.id, "not wanted") for each in (second, first)]
    assert [(each.verdict, each.reason) for each in reverts] == [("RECORDED", "reverted")] * 2
    assert git(planted, "diff", "HEAD~4", "--", "kernels") == ""
    assert git(planted, "status", "--short") == "A  notes.txt\n"
    with pytest.raises(BadInput, match=f"reverted by {reverts[1].id}"):
        reviewer.revert(first.id)


def test_a_revert_leaves_the_users_edit_alone(planted, workspace):
    landed = win(workspace, 1, repeating(workspace, 1))
    mine = (planted / PLANTED_SOURCE).read_text().replace("kRepeats = 1", "kRepeats = 2")
    (planted / PLANTED_SOURCE).write_text(mine)
    with pytest.raises(NeedsPerson, match=r"plain\.cpp has changed since"):
        Reviewer(workspace, Progress(), PipelineOptions()).revert(landed.id)
    assert (planted / PLANTED_SOURCE).read_text() == mine and len(Store(planted).experiments()) == 1


def test_a_patch_is_carried_past_changes_to_other_lines(planted, workspace):
    candidate = record(1, "CANDIDATE", "faster", patch=repeating(workspace, 1))
    expected = "// mine\n" + with_repeats(planted, 1)
    (planted / PLANTED_SOURCE).write_text("// mine\n" + with_repeats(planted, 16))
    assert carried(history_of(workspace), candidate).after == {PLANTED_SOURCE: expected}


def test_two_new_variants_are_not_in_each_others_way(planted, workspace):
    one, two = (
        candidates.from_source(workspace.kernel("scale"), DEVICE, name, with_repeats(planted, 1))
        for name in ("one", "two")
    )
    win(workspace, 1, one)
    kernel = workspace.patched(carried(history_of(workspace), record(2, "CANDIDATE", "faster", patch=two))).kernel(
        "scale"
    )
    assert list(kernel.contract.variants) == ["plain", "one", "two"]
    assert kernel.routing(DEVICE).route.rules[0].variant == "two"


def test_a_variant_that_a_later_route_uses_cannot_be_taken_away(planted, workspace):
    added = win(workspace, 1, candidates.with_variant(workspace.kernel("scale"), "one", with_repeats(planted, 1)))
    win(workspace, 2, candidates.routed_to(workspace.kernel("scale"), DEVICE, Setting(variant="one")))
    with pytest.raises(Conflict, match="no such variant"):
        carried(history_of(workspace), added, undo=True)
    then = rewound(history_of(workspace), added).kernel("scale")
    assert list(then.contract.variants) == ["plain"] and not then.routing(DEVICE).route.rules


def test_a_terminal_steps_through_what_waits(planted, workspace):
    skipped, rejected, unseen = (win(workspace, n, repeating(workspace, n), apply=False) for n in (1, 2, 3))
    commit_all(planted)
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"\nwhat\nskip\nr\ntoo clever\nq\n")
    command = [sys.executable, "-m", "qx", "-C", planted, "review"]
    with (
        subprocess.Popen(command, stdin=terminal, stdout=terminal) as process,
        os.fdopen(keyboard, "rb", buffering=0) as screen,
    ):
        os.close(terminal)
        with contextlib.suppress(OSError):
            while screen.read(4096):
                pass
    history = history_of(workspace)
    assert process.returncode == 0 and history.waiting == [skipped, unseen]
    assert "too clever" in history.settled_by(rejected).explanation
