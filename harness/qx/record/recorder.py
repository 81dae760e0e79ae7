# SPDX-License-Identifier: MIT
"""The one writer of a workspace's records: its lock, its run, and the way in for each experiment."""

import fcntl
import os
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

from qx.base.errors import BadInput, NeedsPerson, OutOfTime, QxError
from qx.base.files import digest, write_atomic
from qx.base.progress import Progress
from qx.contract.records.experiment import Environment, Experiment, ModelUse, now
from qx.contract.records.reasons import StopReason
from qx.contract.records.run import Run
from qx.contract.workspace import Workspace
from qx.git.push import push_branch, push_remote
from qx.git.repo import Git
from qx.git.state import require_no_operation, require_on_branch
from qx.record.landing.journal import Journal
from qx.record.landing.obstacles import require_recordable
from qx.record.landing.signals import interrupt_held_back
from qx.record.landing.transaction import Landing, as_applied
from qx.record.local import forget_reservations, own_spending, spender
from qx.record.portable import portable_command
from qx.record.privacy.cleaning import cleaned
from qx.record.store import RESULTS, Store, run_folder, run_path, serialized

TRANSCRIPT_CHARACTERS = 250_000
_STOP_REASONS = {
    KeyboardInterrupt: StopReason.INTERRUPTED,
    OutOfTime: StopReason.BUDGET,
    NeedsPerson: StopReason.NEEDS_PERSON,
    BadInput: StopReason.BAD_INPUT,
}


class Recorder:
    def __init__(self, landing: Landing, run: Run, *, apply: bool, push: bool) -> None:
        self.store = landing.store
        self.run_id = run.id
        self.recorded: list[Experiment] = []
        """What this call has recorded, also where `record` then raised."""
        self._landing, self._run, self._apply, self._push = landing, run, apply, push
        self._run_file = self.store.root / run_path(run)
        self._run_lock = threading.Lock()
        self._reported: set[str] = set()
        # A --new-run that resets no spending is nothing to remember.
        if run.new_run and own_spending(self.store):
            self._save_run()
            forget_reservations(self.store.root)

    @property
    def applies(self) -> bool:
        """Whether a win that waits for nothing is written to the working tree."""
        return self._apply

    def foresee(self, experiment: Experiment) -> Experiment:
        """As `record` would store it if no file is in the way, short of a commit. It writes nothing."""
        stamped = self._stamped(experiment)
        return as_applied(stamped) if self._lands(experiment) else stamped

    def record(self, experiment: Experiment, apply_patch: bool = False) -> Experiment:
        """Returns it as recorded: a CANDIDATE that waits for nothing becomes KEPT or LANDED, where allowed."""
        with self.store.listed_once():
            return self._record(experiment, apply_patch)

    def _record(self, experiment: Experiment, apply_patch: bool) -> Experiment:
        history = self.store.experiments()
        if known := next((old for old in history if old.id == experiment.id), None):
            return known
        if experiment.environment:
            self.report_changes(experiment.environment)
        # The order of the records is the order of their times, even if the clock is set back.
        finished = max([experiment.finished, *(old.finished + timedelta(microseconds=1) for old in history[-1:])])
        stamped = self._stamped(experiment).replace(finished=finished.astimezone())
        with interrupt_held_back():
            self._landing.recover()
            transaction = self._landing.begin(self._run, stamped, self._lands(experiment) or apply_patch)
            self._save_run()
            final = self._landing.complete(transaction)
            assert final is not None
            self.recorded.append(final)
        _require_repository_state(self._landing.git, self._landing.branch, self._apply)
        self._push_commits()
        return final

    def charge(self, use: ModelUse) -> None:
        self._save_run(use)

    def save_transcript(self, text: str) -> str:
        """Returns its path, which git ignores: a prompt holds the working tree's files, committed or not."""
        text, half = cleaned(text, self.store.root), TRANSCRIPT_CHARACTERS // 2
        if (surplus := len(text) - 2 * half) > 0:
            text = f"{text[:half]}\n\n[{surplus} characters left out]\n\n{text[-half:]}"
        folder = f"{run_folder(self.run_id)}/transcripts"
        path = f"{folder}/{digest(text)[:12]}.md"
        self._save_run()
        with self._run_lock:
            write_atomic(self.store.root / folder / ".gitignore", "*\n")
            write_atomic(self.store.root / path, text)
        return path

    def stop(self, reason: StopReason) -> None:
        """Names why the run ends. It is saved when the recorder closes."""
        with self._run_lock:
            self._run = self._run.replace(stop_reason=reason)

    def report_changes(self, environment: Environment) -> None:
        """Notes, once, what differs from the last record on this device."""
        newest_first = reversed(self.store.experiments())
        earlier = (old.environment for old in newest_first if old.device == environment.device.name)
        if not (last := next(filter(None, earlier), None)):
            return
        for name, old in _setup(last).items():
            new = cleaned(_setup(environment)[name], self.store.root)
            note = f"The {name} changed since the last record, from {old} to {new}. Earlier figures are not comparable."
            if new != old and note not in self._reported:
                self._reported.add(note)
                self._landing.progress.note(note)

    def close(self, cause: StopReason | None = None) -> None:
        if cause and not self._run.stop_reason:
            self.stop(cause)
        if self._run_file.exists():
            with interrupt_held_back():
                if self._run.stop_reason or not self.recorded:
                    self._save_run()
                if self._landing.branch and not self._landing.journal.path.exists():
                    self._landing.complete(self._landing.begin(self._run, None))
        if not cause:
            self._push_commits()

    def _stamped(self, experiment: Experiment) -> Experiment:
        return experiment.replace(run=self.run_id, command=experiment.command or self._run.command)

    def _lands(self, experiment: Experiment) -> bool:
        return self._apply and experiment.verdict == "CANDIDATE" and not experiment.waits

    def _save_run(self, *uses: ModelUse) -> None:
        with self._run_lock:
            self._run = self._run.replace(finished=now(), model_use=[*self._run.model_use, *uses])
            if (uses or self._run.new_run) and not self._run.spender:
                self._run = self._run.replace(spender=spender(self.store.root))
            write_atomic(self._run_file, serialized(self._run))

    def _push_commits(self) -> None:
        if self._push and self._landing.git and self._landing.branch:
            push_branch(self._landing.git, self._landing.branch)


@contextmanager
def open_recorder(
    workspace: Workspace,
    progress: Progress,
    *,
    apply: bool,
    commit: bool = False,
    push: bool = False,
    new_run: bool = False,
    command: Sequence[str] = (),
) -> Iterator[Recorder]:
    """Locks the workspace, checks the repository, and completes what a killed qx left."""
    if push and not commit:
        raise BadInput("--push pushes the commits that qx makes. Add --commit.")
    root, started = workspace.root, now()
    with _workspace_lock(root):
        git = Git.at(root)
        if commit and not git:
            raise NeedsPerson(f"--commit: git does not track {root}. Run `git init` there, or leave out --commit.")
        branch = (git.branch() or "HEAD") if git and commit else None
        _require_repository_state(git, branch, apply)
        if git and branch and push:
            push_remote(git, branch)
        store = Store(root)
        require_recordable(store, git, commit)
        run = Run(
            id=f"{started:%Y-%m-%d-%H%M%S}-{secrets.token_hex(2)}",
            started=started,
            finished=started,
            command=["qx", *portable_command(list(command), root)],
            new_run=new_run,
        )
        landing = Landing(workspace, store, git, Journal(root, git), progress, branch)
        with interrupt_held_back():
            for leftover in root.glob(f"{RESULTS}/**/.*.qx-partial"):
                leftover.unlink()
            landing.recover()
        for problem in landing.store.damaged:
            progress.note(f"Skipped {problem}")
        recorder = Recorder(landing, run, apply=apply, push=push)
        try:
            yield recorder
        except BaseException as error:
            with suppress(QxError, OSError):  # the first error is the one to show
                recorder.close(_stop_reason(error))
            raise
        recorder.close()


def _require_repository_state(git: Git | None, branch: str | None, apply: bool) -> None:
    if git and branch:
        require_on_branch(git, branch)
    elif git and apply:
        require_no_operation(git)


def _stop_reason(error: BaseException) -> StopReason:
    return next((reason for kind, reason in _STOP_REASONS.items() if isinstance(error, kind)), StopReason.ERROR)


def _setup(environment: Environment) -> dict[str, str]:
    return {
        "compiler": environment.compiler,
        "set of flags": " ".join(environment.flags),
        "driver": environment.device.driver,
        "SYCL runtime": environment.runtime,
        "host": environment.host,
    }


@contextmanager
def _workspace_lock(root: Path) -> Iterator[None]:
    """On the folder itself: there is no file to go stale or to be deleted, and the lock dies with its process."""
    folder = os.open(root, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise NeedsPerson(
                f"another qx is already running in {root}. Wait for it to end, or stop it with Ctrl-C; "
                "`qx review` and `qx beam` work meanwhile."
            ) from error
        yield
    finally:
        os.close(folder)
