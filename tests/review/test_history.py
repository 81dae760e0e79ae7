# SPDX-License-Identifier: MIT
"""What waits, what stands and which gain may be shown, from invented records."""

import random

import pytest

from made_up_records import measurement, record, write_records
from qx.base.files import digest
from qx.contract.records.experiment import BeamChange, ModelUse
from qx.contract.records.patch import FileChange, Patch
from qx.contract.workspace import Workspace
from qx.review.history import ReviewHistory, decided
from qx.review.overview import Overview
from qx.review.report.tree import idea_tree
from support import PLANTED_SOURCE, PROJECT, with_repeats


@pytest.fixture(scope="module")
def workspace():
    return Workspace.find(PROJECT / "tests/workspaces/planted")


def edit(text):
    return Patch(files=[FileChange(path="a.cpp", before="", after=text)])


def after(original, number, action, verdict, reason):
    decisions = [decided(action, "")]
    return record(number, verdict, reason, refers_to=[original.id], decisions=decisions, patch=original.patch)


@pytest.mark.parametrize(
    ("action", "verdict", "reason", "standing"),
    [
        ("accept", "KEPT", "faster", "applied as x00000002"),
        ("accept", "REJECTED", "slower", "judged again as x00000002"),
        ("accept", "INCONCLUSIVE", "neutral", "judged again as x00000002"),
        ("accept", "INCONCLUSIVE", "overlap", "waits for you"),
        ("reject", "REJECTED", "by_person", "rejected in x00000002"),
        ("rerun", "RECORDED", "rerun", "waits for you"),
    ],
)
def test_what_ends_a_wait(workspace, action, verdict, reason, standing):
    candidate = record(1, "CANDIDATE", "faster", patch=edit("1"))
    history = ReviewHistory([candidate, after(candidate, 2, action, verdict, reason)], workspace)
    assert history.standing(candidate) == standing
    assert (candidate in history.waiting) == (standing == "waits for you")


def test_a_patch_that_won_twice_waits_once_and_its_old_id_still_names_it(workspace):
    first, other, second = (record(n, "CANDIDATE", "faster", patch=edit(text)) for n, text in enumerate("aba"))
    history = ReviewHistory([first, other, second], workspace)
    assert history.waiting == [other, second]
    assert history.latest(first) == second


def applied_win(root, number, repeats, ratio):
    source = root / PLANTED_SOURCE
    before, text = source.read_text(), source.read_text() + f"// {repeats}\n"
    source.write_text(text)
    patch = Patch(files=[FileChange(path=PLANTED_SOURCE, before=before, after=text)])
    evidence = measurement(random.Random(0), ratio, cases=1)
    incumbent = {PLANTED_SOURCE: digest(before)}
    return record(number, "KEPT", "faster", speedup=ratio, patch=patch, incumbent=incumbent, **evidence)


def overall(root, number, ratio):
    incumbent = {PLANTED_SOURCE: digest((root / PLANTED_SOURCE).read_text())}
    return record(number, "RECORDED", "overall", incumbent=incumbent, **measurement(random.Random(0), ratio, cases=1))


def gain_after(root, *experiments):
    write_records(root, experiments)
    [gain] = Overview.read(Workspace.find(root)).gains
    return gain


def test_a_gain_is_a_direct_measurement_of_todays_files_or_none(planted):
    assert gain_after(planted, record(0, "REJECTED", "slower")).headline == "unchanged"
    assert gain_after(planted, applied_win(planted, 1, 8, 2.0)).ratio == 2.0
    assert gain_after(planted, applied_win(planted, 2, 4, 2.0)).headline == "not yet measured"
    measured = gain_after(planted, overall(planted, 3, 3.5))
    assert (measured.ratio, measured.evidence.id) == (3.5, "x00000003")
    assert gain_after(planted, applied_win(planted, 4, 2, 1.5)).ratio is None
    assert gain_after(planted, overall(planted, 5, 5.0)).ratio == 5.0
    (planted / PLANTED_SOURCE).write_text(with_repeats(planted, 96))
    edited = gain_after(planted)
    assert edited.ratio is None and "changed since" in edited.note


def test_the_last_win_standing_was_not_timed_against_the_first_version(planted):
    first, second = applied_win(planted, 1, 8, 2.0), applied_win(planted, 2, 4, 3.0)
    revert = after(first, 3, "revert", "RECORDED", "reverted").replace(patch=Patch())
    gain = gain_after(planted, first, second, revert)
    assert gain.wins == [second] and gain.ratio is None


def test_a_gain_on_some_cases_says_so(planted):
    contract = planted / "kernels/scale/kernel.yaml"
    contract.write_text(contract.read_text().replace("guards:", "  - {shape: {rows: 9, dim: 9}}\nguards:"))
    assert "1 of 2 priority cases" in gain_after(planted, applied_win(planted, 1, 8, 2.0)).note


def test_a_call_without_a_price_is_not_counted_as_free(planted):
    uses = [ModelUse(role="author", model="m", usd=1.25), ModelUse(role="author", model="m")]
    write_records(planted, [record(1, "REJECTED", "slower", model_use=uses)])
    assert Overview.read(Workspace.find(planted)).spent["Money spent"] == "$1.25 and 1 call without a price"


def test_an_idea_hangs_under_the_result_that_it_grew_from(workspace):
    changes = [
        BeamChange(action="kill", title="tiles", reason="two misses"),
        BeamChange(action="remove", title="tiles"),
        BeamChange(action="add", title="wider tiles", fields={"Parent result": "see x00000001."}),
    ]
    history = ReviewHistory([record(1, "REJECTED", "slower", family="tiles", beam_changes=changes)], workspace)
    [root] = idea_tree(history, [])["scale"]
    assert (root.title, root.state, root.reason) == ("tiles", "killed on Invented GPU", "two misses")
    assert [child.title for child in root.children] == ["wider tiles"]
