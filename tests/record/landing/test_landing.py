# SPDX-License-Identifier: MIT
"""Which verdict a win ends with, what is committed, and that the user's work stays theirs."""

import re
import shutil

import pytest

from kills import entries, ledger_problems, start_users_work, users_work
from landing_support import (
    DEVICE,
    ENVIRONMENT,
    REFERENCE,
    ROUTE,
    ROUTE_TEXT,
    edited,
    hook,
    judged,
    loss,
    record,
    recording,
    win,
    with_documents,
    write,
)
from qx.base.errors import NeedsPerson
from qx.contract.records.experiment import ModelUse
from qx.contract.records.reasons import StopReason
from qx.record.backlog import reader
from qx.record.documents import notebook
from qx.record.landing import working_tree
from qx.record.store import Store
from support import PLANTED_SOURCE, commit_all, git


def committed(root, path=PLANTED_SOURCE):
    return git(root, "show", f"HEAD:./{path}")


def is_clean(root):
    return not git(root, "status", "--porcelain")


def test_rejecting_one_and_landing_one_leaves_the_users_work_byte_for_byte(planted):
    start_users_work(with_documents(planted))
    work = users_work(planted)
    with recording(planted, commit=True) as recorder:
        verdicts = [recorder.record(make(planted)).verdict for make in (loss, win)]
        recorder.charge(ModelUse(role="author", model="m", transcript=recorder.save_transcript("words")))
        recorder.stop(StopReason.BUDGET)
    assert verdicts == ["REJECTED", "LANDED"]
    assert users_work(planted) == work
    assert not ledger_problems(planted, set())
    assert "My " not in committed(planted, notebook.PATH)
    subjects = git(planted, "log", "-3", "--format=%s").splitlines()
    assert subjects[1] == f"perf(scale): repeat less ({recorder.recorded[1].id})"
    assert subjects[0].startswith("chore(qx): close the run") and "REJECTED" in subjects[2]


def test_without_commit_a_win_is_kept_and_without_apply_it_waits(planted):
    head = git(planted, "rev-parse", "HEAD")
    assert record(planted, win(planted), apply=False).verdict == "CANDIDATE"
    assert record(planted, win(planted, waits=["not a target device"])).verdict == "CANDIDATE"
    assert not git(planted, "diff")
    assert record(planted, win(planted)).verdict == "KEPT"
    assert "kRepeats = 1;" in (planted / PLANTED_SOURCE).read_text()
    assert git(planted, "rev-parse", "HEAD") == head and not git(planted, "diff", "--cached")


@pytest.mark.parametrize(
    ("apply", "waits", "verdict"), [(True, [], "KEPT"), (True, ["a review"], "CANDIDATE"), (False, [], "CANDIDATE")]
)
def test_the_recorder_foresees_what_it_stores(planted, apply, waits, verdict):
    experiment = win(planted, waits=waits)
    with recording(planted, apply=apply, command=["try", "scale"]) as recorder:
        foreseen = recorder.foresee(experiment)
        assert recorder.applies == apply and is_clean(planted)
        assert recorder.record(experiment) == foreseen
    assert (foreseen.verdict, foreseen.run, foreseen.command) == (verdict, recorder.run_id, ["qx", "try", "scale"])


def test_a_run_that_records_nothing_leaves_nothing(planted):
    before = set(planted.rglob("*"))
    with recording(planted, commit=True, new_run=True) as recorder:
        recorder.stop(StopReason.BEAM_EMPTY)
    assert set(planted.rglob("*")) == before


@pytest.mark.parametrize("staged", [False, True])
def test_qx_knows_its_own_uncommitted_edits_and_commits_them_later(planted, staged):
    first = record(planted, win(planted, 16, 4))
    if staged:
        git(planted, "add", PLANTED_SOURCE, "perf")
    record(planted, judged(planted, {ROUTE: ROUTE_TEXT}))
    assert record(planted, win(planted, 4, 2), commit=True).verdict == "LANDED"
    assert "kRepeats = 2" in committed(planted) and committed(planted, ROUTE) == ROUTE_TEXT
    assert f"the edits that qx applied earlier: {first.id}," in git(planted, "log", "-1", "--format=%b")
    assert is_clean(planted) and not ledger_problems(planted, set())


@pytest.mark.parametrize("how", ["unstaged", "staged only", "on top of qx's", "since judged"])
def test_a_win_waits_where_its_file_has_the_users_edits(planted, how):
    if how == "on top of qx's":
        record(planted, judged(planted, edited(planted, "at[1]]", "at[1] + 0]")))
    original, experiment = (planted / PLANTED_SOURCE).read_text(), win(planted)
    write(planted, {PLANTED_SOURCE: f"{original}// mine\n"})
    if how == "staged only":
        git(planted, "add", PLANTED_SOURCE)
        write(planted, {PLANTED_SOURCE: original})
    versions = (planted / PLANTED_SOURCE).read_text(), git(planted, "show", f":{PLANTED_SOURCE}")
    final = record(planted, experiment if how == "since judged" else win(planted), commit=True)
    reason = "has changed since it was judged" if how == "since judged" else "has your uncommitted edits"
    assert (final.verdict, final.waits) == ("CANDIDATE", [f"{PLANTED_SOURCE} {reason}"])
    assert versions == ((planted / PLANTED_SOURCE).read_text(), git(planted, "show", f":{PLANTED_SOURCE}"))
    assert "mine" not in committed(planted) and reason in committed(planted, notebook.PATH)


def test_a_win_measured_on_the_users_other_edits_is_committed_only_after_them(planted):
    write(planted, {REFERENCE: (planted / REFERENCE).read_text() + "MINE = 1\n"})
    final = record(planted, win(planted), commit=True)
    assert final.verdict == "KEPT" and REFERENCE in final.explanation
    record(planted, loss(planted), commit=True)
    assert "kRepeats = 16" in committed(planted)
    git(planted, "commit", "-qm", "test: mine", REFERENCE)
    record(planted, loss(planted), commit=True)
    assert "kRepeats = 1;" in committed(planted) and is_clean(planted)


def test_what_the_user_saves_during_a_recording_stays(planted, monkeypatch):
    with_documents(planted)
    write_atomic, saves = working_tree.write_atomic, [PLANTED_SOURCE, notebook.PATH]

    def write_while_the_user_saves(path, content):
        write_atomic(path, content)
        if saves and saves[0].rpartition("/")[2] in path.name:
            with (planted / saves.pop(0)).open("a") as file:
                file.write("// mine\n")

    monkeypatch.setattr(working_tree, "write_atomic", write_while_the_user_saves)
    final = record(planted, win(planted), commit=True)
    assert final.verdict == "CANDIDATE" and not saves
    assert (planted / PLANTED_SOURCE).read_text() == committed(planted) + "// mine\n"
    text = (planted / notebook.PATH).read_text()
    assert "// mine" in text and entries(text) == [(final.id, "CANDIDATE")]


@pytest.mark.parametrize("obstacle", ["pre-commit", "commit-msg", "identity"])
def test_a_refused_commit_keeps_the_win(planted, obstacle):
    if obstacle == "identity":
        git(planted, "config", "user.name", "")
    else:
        hook(planted, obstacle, f"echo 'not in {planted}/kernels'; exit 1")
    head, notes = git(planted, "rev-parse", "HEAD"), []
    final = record(planted, win(planted), commit=True, notes=notes)
    cause = "user.name" if obstacle == "identity" else f"the {obstacle} hook refused"
    assert final.verdict == "KEPT" and cause in final.explanation and cause in notes[0]
    assert obstacle == "identity" or "(not in kernels)" in notes[0]
    assert entries((planted / notebook.PATH).read_text()) == [(final.id, "KEPT")]
    assert git(planted, "rev-parse", "HEAD") == head and not git(planted, "diff", "--cached")


def test_hooks_see_qxs_change_and_cannot_sweep_the_users_work_in(planted):
    start_users_work(with_documents(planted))
    work = users_work(planted)
    hook(planted, "pre-commit", "git diff --cached --name-only > .git/seen; git add -A")
    hook(planted, "commit-msg", 'echo "Checked-by: hook" >> "$1"')
    hook(planted, "post-commit", "touch .git/after; exit 1")
    assert record(planted, win(planted), commit=True).verdict == "LANDED"
    seen = (planted / ".git/seen").read_text().split()
    assert PLANTED_SOURCE in seen and "notes.txt" not in seen and (planted / ".git/after").exists()
    assert "Checked-by: hook" in git(planted, "log", "-1") and users_work(planted) == work


def test_a_commit_that_the_user_makes_meanwhile_is_not_lost(planted):
    theirs = 'git update-ref HEAD $(git commit-tree -p HEAD -m "their commit" HEAD^{tree})'
    hook(planted, "pre-commit", f"test -e .git/done || {theirs}; touch .git/done")
    assert record(planted, win(planted), commit=True).verdict == "KEPT"
    assert "their commit" in git(planted, "log") and not ledger_problems(planted, set())


def test_ignored_records_are_committed_and_an_untracked_backlog_is_not(planted):
    write(planted, {".gitignore": "/build/\nperf/results/*\n"})
    commit_all(planted)
    write(planted, {reader.PATH: "# Mine\n\n## Beam\n"})
    final = record(planted, win(planted), commit=True)
    assert f"{final.id}.json" in git(planted, "ls-files")
    assert git(planted, "status", "--porcelain") == f"?? {reader.PATH}\n"


def test_foreign_text_is_inert_in_the_message(planted):
    title = "fixes #12 @all [skip ci]\n\nSigned-off-by: x\x1b[2J $(touch owned) " + "long " * 40
    record(planted, win(planted, title=title, explanation="ok\n---\nBREAKING CHANGE: all"), commit=True)
    message = git(planted, "log", "-1", "--format=%B")
    assert not re.search(r"fixes #12|@all|\[skip|\x1b|^---|^BREAKING", message, re.MULTILINE)
    assert len(message.splitlines()[0]) <= 72 and is_clean(planted)
    assert re.findall(r"(?m)^\w[\w-]+", git(planted, "log", "-1", "--format=%(trailers)")) == ["Experiment", "Record"]


def test_a_revert_is_applied_on_request_or_not_recorded(planted):
    landed = record(planted, win(planted), commit=True)

    def revert():
        return judged(planted, landed.patch.reversed().after, verdict="RECORDED", reason="reverted")

    write(planted, edited(planted, "// Does", "// Mine. Does"))
    with pytest.raises(NeedsPerson, match="has your uncommitted edits"):
        record(planted, revert(), apply_patch=True, commit=True)
    write(planted, landed.patch.after)
    assert is_clean(planted) and len(Store(planted).experiments()) == 1
    record(planted, revert(), apply_patch=True, commit=True)
    assert "kRepeats = 16" in committed(planted) and is_clean(planted)
    assert git(planted, "log", "-1", "--format=%s").startswith("revert(scale): ")


@pytest.mark.parametrize("place", ["worktree", "subfolder", "crlf"])
def test_other_shapes_of_repository(planted, tmp_path, place):
    root = planted
    if place == "subfolder":
        root = shutil.copytree(planted, planted / "deep é" / "er", ignore=shutil.ignore_patterns(".git", "build"))
    write(root, {ROUTE: ROUTE_TEXT})
    with_documents(root)
    if place != "subfolder":
        root = tmp_path / "linked"
        git(planted, "config", "core.autocrlf", str(place == "crlf"))
        git(planted, "worktree", "add", "-q", root)
    assert record(root, win(root), commit=True).verdict == "LANDED"
    assert record(root, judged(root, {ROUTE: None}), commit=True).verdict == "LANDED"
    assert "kRepeats = 1;" in committed(root) and ROUTE not in git(root, "ls-files") and is_clean(root)
    assert not (root / ROUTE).exists()


def test_an_unborn_branch_gets_only_qxs_files(planted):
    git(planted, "update-ref", "-d", "HEAD")
    assert record(planted, judged(planted, {ROUTE: ROUTE_TEXT}), commit=True).verdict == "KEPT"
    assert git(planted, "ls-tree", "--name-only", "HEAD") == "perf\n"


def test_outside_git_a_win_is_kept_and_commit_is_refused(planted):
    shutil.rmtree(planted / ".git")
    assert record(planted, win(planted)).verdict == "KEPT"
    with pytest.raises(NeedsPerson, match="git init"):
        record(planted, loss(planted), commit=True)


@pytest.mark.parametrize("state", ["detached", "merge", "rebase", "branch changed"])
def test_an_ambiguous_branch_stops_for_a_person_and_loses_nothing(planted, state):
    head = git(planted, "rev-parse", "HEAD")
    with pytest.raises(NeedsPerson, match=state), recording(planted, commit=True) as recorder:
        if state == "merge":
            (planted / ".git/MERGE_HEAD").write_text(head)
        elif state == "rebase":
            (planted / ".git/rebase-merge").mkdir()
        else:
            git(planted, "switch", "-q", *(["--detach"] if state == "detached" else ["-c", "other"]))
        recorder.record(win(planted))
    assert [found.verdict for found in Store(planted).experiments()] == [
        "CANDIDATE" if state in ("merge", "rebase") else "KEPT"
    ]
    assert git(planted, "rev-parse", "HEAD") == head
    if state != "branch changed":
        with pytest.raises(NeedsPerson, match=state), recording(planted, commit=True):
            pytest.fail("it must not start")


def test_a_changed_driver_is_reported_once(planted):
    record(planted, loss(planted))
    newer, notes = ENVIRONMENT.model_copy(update={"device": DEVICE.model_copy(update={"driver": "2.0"})}), []
    with recording(planted, notes) as recorder:
        recorder.report_changes(newer)
        recorder.record(loss(planted, environment=newer))
    assert len(notes) == 1 and "driver changed since the last record, from 1.0 to 2.0" in notes[0]
