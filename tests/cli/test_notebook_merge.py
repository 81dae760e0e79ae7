# SPDX-License-Identifier: MIT
import subprocess
from datetime import UTC, datetime

import pytest

from qx.base.errors import BadInput
from qx.base.files import write_atomic
from qx.contract.records.experiment import BeamChange
from qx.record.backlog.reader import read_backlog
from qx.record.documents import notebook, pages
from qx.record.documents.findings import read_findings
from qx.record.documents.markdown import Page
from qx.record.merging.settle import settle
from qx.record.store import Store, record_path, serialized
from sample_records import win
from support import commit_all, git, qx

BACKLOG = "perf/backlog.md"
FAMILIES = "## Beam\n\n" + "".join(
    f"### {number}. {title}\n- Hypothesis: {title} helps.\n- Evidence so far: none.\n\n"
    for number, title in enumerate("AB", 1)
)


def recorded(root, name, minute, **fields):
    finished = datetime(2026, 3, 4, 22, minute, tzinfo=UTC)
    experiment = win(name, finished=finished, run=f"2026-03-04-{name}", **{"family": "A"} | fields)
    write_atomic(root / record_path(experiment), serialized(experiment))
    for path in pages.PATHS:
        text = (root / path).read_text() if (root / path).exists() else None
        write_atomic(root / path, pages.updated(path, text, experiment, Store(root).experiments()))


def edit(root, path, old, new):
    (root / path).write_text((root / path).read_text().replace(old, new))


def diverged(root, operation, hypothesis=None):
    """Each side records a win, adds a family and writes by hand. Theirs also kills B."""
    write_atomic(root / BACKLOG, f"{FAMILIES}## Parked\n")
    recorded(root, "x0", 0)
    commit_all(root)
    git(root, "branch", "theirs")
    for side, minute in (("ours", 2), ("theirs", 1)):
        git(root, "switch", *(["-c"] if side == "ours" else []), side)
        changes = [BeamChange(action="add", title=f"new of {side}")]
        changes += [BeamChange(action=action, title="B") for action in ("kill", "remove") if side == "theirs"]
        recorded(root, f"x{minute}", minute, beam_changes=changes)
        edit(root, BACKLOG, "## Parked\n", f"## Parked\n- an idea of {side}\n")
        edit(root, BACKLOG, "A helps.", f"{hypothesis} {side}" if hypothesis else "A helps.")
        with (root / notebook.PATH).open("a") as file:
            file.write(f"\n## 2026-03-05: by {side} — RECORDED\n\nThe same words.\n")
        commit_all(root)
    git(root, "switch", "ours")
    assert subprocess.run(["git", operation, "theirs"], cwd=root, capture_output=True).returncode == 1


def assert_whole(root):
    page = Page((root / notebook.PATH).read_text(), notebook.PATH)
    assert notebook.check(page) == []
    assert [entry.experiment for entry in notebook.qx_entries(page)] == ["x0", "x1", "x2"]
    assert (page.text.count("The same words."), page.text.count("- Why:")) == (2, 3)
    backlog, findings = read_backlog(root), read_findings(root)
    assert sorted(family.title for family in backlog.families) == ["A", "new of ours", "new of theirs"]
    assert sorted(family.number for family in backlog.families) == [1, 3, 4]
    assert backlog.families[0].evidence.count("KEPT;") == 1 and "3 KEPT" in backlog.families[0].evidence
    assert sorted(backlog.parked) == ["an idea of ours", "an idea of theirs"]
    assert sorted(finding.experiment for finding in findings.wins) == ["x0", "x1", "x2"]
    assert [finding.title for finding in findings.rejections] == ["B"]
    assert "x2, 2026" in (root / "perf/baseline_status.md").read_text()
    assert settle(root).changed == []


@pytest.mark.parametrize("operation", ["merge", "rebase"])
def test_both_sides_are_kept_and_git_can_go_on(planted, operation):
    diverged(planted, operation)
    assert "conflict marker" in qx(planted, "notebook", "check", status=1).stdout
    assert f"git {operation} --continue" in qx(planted, "notebook", "merge").stdout
    git(planted, "-c", "core.editor=true", operation, "--continue")
    assert not git(planted, "status", "--porcelain")
    assert_whole(planted)
    qx(planted, "notebook", "check")


def test_an_edit_made_during_the_conflict_is_kept(planted):
    diverged(planted, "merge")
    edit(planted, notebook.PATH, "One entry for", "Ask first. One entry for")
    edit(planted, BACKLOG, "A helps.", "A helps a lot.")
    settle(planted)
    assert_whole(planted)
    assert "Ask first." in (planted / notebook.PATH).read_text()
    assert read_backlog(planted).families[0].hypothesis == "A helps a lot."


def test_taking_one_side_loses_no_entry(planted):
    diverged(planted, "merge")
    git(planted, "checkout", "--ours", "--", *pages.PATHS)
    settle(planted)
    assert_whole(planted)


def test_committed_markers_and_a_dropped_entry_are_found_and_mended(planted):
    diverged(planted, "merge")
    git(planted, "checkout", "--ours", "--", notebook.PATH)
    commit_all(planted)
    output = qx(planted, "notebook", "check", status=1).stdout
    assert "record without an entry: x1" in output and "conflict marker in perf/findings.md" in output
    assert settle(planted).entered == ["x1"]
    qx(planted, "notebook", "check")
    assert sorted(finding.experiment for finding in read_findings(planted).wins) == ["x0", "x1", "x2"]


def test_a_field_that_both_sides_changed_is_left_to_a_person(planted):
    diverged(planted, "merge", hypothesis="says")
    assert "backlog.md:5: both sides changed" in qx(planted, "notebook", "merge", status=3).stderr
    assert git(planted, "diff", "--name-only", "--diff-filter=U").split() == [BACKLOG]
    edit(planted, BACKLOG, "<<<<<<< ours\n", "")
    with pytest.raises(BadInput, match="lacks its partners"):
        settle(planted)
    edit(planted, BACKLOG, "=======\n- Hypothesis: says theirs\n>>>>>>> theirs\n", "")
    assert settle(planted).staged == [BACKLOG]
    assert_whole(planted)
