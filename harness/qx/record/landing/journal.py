# SPDX-License-Identifier: MIT
"""The recording that is under way, saved before each step so that the next qx can complete it."""

from pathlib import Path

from pydantic import ValidationError

from qx.base.errors import NeedsPerson
from qx.base.files import digest, read_text, write_atomic
from qx.base.limits import RECORD_BYTES
from qx.contract.records.experiment import Experiment, Recorded
from qx.contract.records.run import Run
from qx.git.repo import Git
from qx.record.store import RESULTS


class BuiltCommit(Recorded):
    """It counts once it is on its branch."""

    id: str
    parent: str | None
    branch: str
    experiment: Experiment | None
    """As the commit has it: a win is LANDED here."""


class Transaction(Recorded):
    run: Run
    experiment: Experiment | None
    """As it stands without a commit: a win is at most KEPT here. None where only a run's own files are committed."""
    users_lines: set[str] = set()
    """Uncommitted lines of the user's, which the record may not hold."""
    patch_is_due: bool = False
    commit_is_due: bool = False
    built: BuiltCommit | None = None


class Journal:
    """It lives in the git directory, where neither deleting build/ nor `git clean` reaches it."""

    def __init__(self, root: Path, git: Git | None) -> None:
        name = f"qx-{digest(git.prefix)[:8]}" if git and git.prefix else "qx"
        self.path = git.folder / f"{name}-journal.json" if git else root / RESULTS / ".journal.json"
        self.scratch = self.path.with_name(f"{name}-commit")

    def load(self) -> Transaction | None:
        if not self.path.exists():
            return None
        try:
            return Transaction.model_validate_json(read_text(self.path, 2 * RECORD_BYTES))
        except ValidationError as error:
            raise NeedsPerson(
                f"{self.path}: damaged, or written by a newer qx. It holds one experiment that was being recorded. "
                "Look over `git status`, delete this file, then run qx again."
            ) from error

    def save(self, transaction: Transaction, **changes: object) -> Transaction:
        transaction = transaction.replace(**changes)
        write_atomic(self.path, transaction.model_dump_json())
        return transaction

    def clear(self) -> None:
        self.path.unlink(missing_ok=True)
