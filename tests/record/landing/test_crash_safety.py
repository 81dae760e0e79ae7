# SPDX-License-Identifier: MIT
"""A recording is killed, interrupted or starved of disk at each of its steps, with real git."""

import errno
import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest

from kills import entries, landed_without_commit, ledger_problems, start_users_work, users_work
from landing_support import ROUTE, ROUTE_TEXT, edited, hook, judged, loss, record, recording, win, with_documents
from qx.base.errors import NeedsPerson
from qx.contract.records.experiment import ModelUse
from qx.git import commit, process
from qx.record.backlog import reader
from qx.record.documents import notebook
from qx.record.local import own_spending
from qx.record.store import Store
from support import PLANTED_SOURCE, git, qx

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def killed_when(condition, work):
    """Does `work` in a child that is killed before the first write for which `condition` holds. True if it was."""
    if pid := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert status in (0, -signal.SIGKILL)
        return status != 0

    def guarded(function, is_write):
        def call(*arguments, **options):
            if is_write(*arguments) and condition(" ".join(map(str, arguments))):
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    try:
        Path.replace = guarded(Path.replace, lambda *_: True)
        Path.unlink = guarded(Path.unlink, Path.exists)
        process.execute = guarded(process.execute, lambda command, *_: {"update-ref", "update-index"} & set(command))
        commit.execute = process.execute
        work()
        os._exit(0)
    finally:
        os._exit(1)


def at_write(number):
    writes = itertools.count()
    return lambda _: next(writes) == number


def two_file_win(root):
    return judged(root, edited(root, "kRepeats = 16", "kRepeats = 1") | {ROUTE: ROUTE_TEXT})


def test_a_kill_at_any_write_loses_and_doubles_nothing(planted, tmp_path):
    start_users_work(with_documents(planted))
    work, experiment = users_work(planted), two_file_win(planted)
    source = experiment.patch.files[0]
    for step in itertools.count():
        root = shutil.copytree(planted, tmp_path / f"step{step}", symlinks=True)
        killed = killed_when(at_write(step), lambda root=root: record(root, experiment, commit=True))
        assert not landed_without_commit(root)
        assert (root / PLANTED_SOURCE).read_text() in (source.before, source.after)
        shutil.rmtree(root / "build")
        with recording(root, commit=True):
            pass
        # The first write is the journal's, and what follows the experiment's commit is the closing of the run.
        assert [found.verdict for found in Store(root).experiments()] == ["LANDED"] * (step > 0), step
        assert not ledger_problems(root, set()), step
        assert users_work(root) == work, step
        if not killed:
            break
    assert step > 12


def test_a_kill_while_a_refused_commit_is_written_up_never_turns_into_landed(planted):
    refusal = hook(with_documents(planted), "pre-commit", "exit 1")
    experiment = win(planted)
    assert killed_when(lambda write: "findings.md" in write, lambda: record(planted, experiment, commit=True))
    refusal.unlink()
    record(planted, later := loss(planted), commit=True)
    assert [found.verdict for found in Store(planted).experiments()] == ["KEPT", "REJECTED"]
    assert not ledger_problems(planted, {experiment.id, later.id})
    assert not git(planted, "status", "--porcelain")


def test_a_half_applied_patch_is_undone_if_the_user_edits_before_the_restart(planted):
    before, experiment = (planted / PLANTED_SOURCE).read_text(), two_file_win(planted)
    assert killed_when(lambda write: ROUTE in write, lambda: record(planted, experiment, commit=True))
    (planted / ROUTE).write_text("mine")
    with recording(planted, commit=True) as recorder:
        assert recorder.store.get(experiment.id).waits == [f"{ROUTE} has changed since it was judged"]
    assert (planted / PLANTED_SOURCE).read_text() == before
    assert git(planted, "status", "--porcelain", "-uall") == f"?? {ROUTE}\n"


def test_a_restart_without_commit_keeps_the_win_and_commits_nothing(planted):
    head, experiment = git(planted, "rev-parse", "HEAD"), win(planted)
    assert killed_when(lambda write: "update-ref" in write, lambda: record(planted, experiment, commit=True))
    with recording(planted) as recorder:
        assert recorder.store.get(experiment.id).verdict == "KEPT"
    assert git(planted, "rev-parse", "HEAD") == head


@pytest.mark.parametrize("option", ["-qm", "-qam"])
def test_a_commit_by_hand_before_the_restart_undoes_nothing(planted, option):
    start_users_work(with_documents(planted))
    experiment, head = win(planted), git(planted, "rev-parse", "HEAD")
    assert killed_when(
        lambda _: git(planted, "rev-parse", "HEAD") != head, lambda: record(planted, experiment, commit=True)
    )
    git(planted, "commit", option, "docs: mine")
    assert entries(git(planted, "show", f"HEAD:{notebook.PATH}")) == [(experiment.id, "LANDED")]
    assert git(planted, "show", "--name-only", "--format=").split() == ["notes.txt", reader.PATH, notebook.PATH]
    later = record(planted, loss(planted), commit=True)
    assert entries(git(planted, "show", f"HEAD:{notebook.PATH}")) == [(experiment.id, "LANDED"), (later.id, "REJECTED")]
    assert "kRepeats = 1;" in git(planted, "show", f"HEAD:{PLANTED_SOURCE}")


def test_gits_locks_from_a_power_cut_are_cleared(planted):
    experiment, notes = win(planted), []
    assert killed_when(lambda write: "update-ref" in write, lambda: record(planted, experiment, commit=True))
    for name in ("index.lock", "HEAD.lock", "refs/heads/main.lock"):
        (planted / ".git" / name).touch()
    with recording(planted, notes, commit=True) as recorder:
        assert recorder.store.get(experiment.id).verdict == "LANDED"
    assert sum("Removed git's" in note for note in notes) == 3


def test_a_lock_of_the_users_git_is_left_alone(planted, monkeypatch):
    monkeypatch.setattr("qx.git.state.LOCK_PATIENCE_S", 0.05)
    (planted / ".git/index.lock").touch()
    final = record(planted, win(planted), commit=True)
    assert final.verdict == "KEPT" and "index.lock" in final.explanation
    assert (planted / ".git/index.lock").exists()


@pytest.mark.parametrize("writes_that_fit", [1, 4, 7])
def test_a_full_disk_stops_for_a_person_and_the_next_run_completes(planted, monkeypatch, writes_that_fit):
    experiment, writes = win(with_documents(planted)), itertools.count(1)

    def sync(_):
        if next(writes) > writes_that_fit:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(NeedsPerson, match="No space left"):
        patch.setattr(os, "fsync", sync)
        record(planted, experiment, commit=True)
    assert not landed_without_commit(planted)
    record(planted, loss(planted, incumbent={}), commit=True)
    assert Store(planted).get(experiment.id).verdict == "LANDED"
    assert not ledger_problems(planted, {experiment.id})
    assert not git(planted, "status", "--porcelain")


@pytest.fixture
def heeded_ctrl_c():
    """A shell's background job inherits an ignored SIGINT."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_takes_effect_after_the_recording(planted, heeded_ctrl_c):
    hook(planted, "commit-msg", f'grep -q "^perf" "$1" && kill -INT {os.getpid()}; true')
    with pytest.raises(KeyboardInterrupt), recording(planted, commit=True) as recorder:
        recorder.record(win(planted))
    assert entries((planted / notebook.PATH).read_text()) == [(recorder.recorded[0].id, "LANDED")]
    assert recorder.store.runs()[0].stop_reason == "interrupted"
    assert not git(planted, "status", "--porcelain")


def test_spending_survives_a_kill_and_counts_until_a_new_run(planted):
    def spend_and_die():
        with recording(planted) as recorder:
            recorder.charge(ModelUse(role="author", model="m", usd=1.5))
            recorder.charge(ModelUse(role="author", model="m", usd=None))

    second = at_write(1)
    assert killed_when(lambda write: "qx-run.json" in write and second(write), spend_and_die)
    with recording(planted) as recorder:
        recorder.charge(ModelUse(role="author", model="m", usd=2))
        assert own_spending(recorder.store) == 3.5
    with recording(planted, new_run=True) as recorder:
        assert own_spending(recorder.store) == 0
    assert own_spending(Store(planted)) == 0
    assert not list(planted.glob("perf/**/*.qx-partial"))


def test_a_second_qx_is_told_of_the_first_while_readers_go_on(planted):
    with recording(planted):
        with pytest.raises(NeedsPerson, match="another qx is already running"), recording(planted):
            pass
        qx(planted, "policy", "check")
    assert record(planted, loss(planted)).verdict == "REJECTED"
