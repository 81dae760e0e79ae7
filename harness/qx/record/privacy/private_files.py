# SPDX-License-Identifier: MIT
"""What a record leaves out stays in the git directory, from where no commit, push or pack takes it."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from qx.base.errors import QxError
from qx.base.files import read_text, write_atomic
from qx.base.limits import RECORD_BYTES
from qx.contract.records.experiment import Experiment
from qx.contract.records.patch import Patch
from qx.git.process import ask_git


@cache
def _folder(root: Path) -> Path:
    """Linked worktrees share it, as they share commits."""
    if shared := ask_git(root, "rev-parse", "--git-common-dir"):
        return root / shared / "qx-private"
    write_atomic(root / ".qx-local" / ".gitignore", "*\n")
    return root / ".qx-local"


def _path(root: Path, experiment: Experiment) -> Path:
    return _folder(root) / f"{experiment.id}.json"


def keep_patch(root: Path, experiment: Experiment) -> None:
    write_atomic(_path(root, experiment), experiment.patch.model_dump_json())


def has_private_patch(root: Path, experiment: Experiment) -> bool:
    return _path(root, experiment).exists()


def with_private_patch(root: Path, record: Experiment) -> Experiment:
    """A stored record with the lines that it withholds, in the clone that has them."""
    if record.patch.withholds:
        with suppress(QxError, ValidationError):
            patch = Patch.model_validate_json(read_text(_path(root, record), RECORD_BYTES))
            if patch.fingerprint == record.patch.fingerprint:
                return record.replace(patch=patch)
    return record
