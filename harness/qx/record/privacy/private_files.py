# SPDX-License-Identifier: MIT
"""What a record leaves out stays in the git directory, from where no commit, push or pack takes it."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from qx.base.errors import QxError
from qx.base.files import read_text, write_atomic
from qx.base.limits import RECORD_BYTES
from qx.contract.experiment import Experiment
from qx.contract.patch import AbridgedChange, Patch
from qx.git.process import run_git


@cache
def private_folder(root: Path) -> Path:
    return root / run_git(root, "rev-parse", "--git-common-dir") / "qx-private"


def keep_patch(root: Path, experiment: Experiment) -> None:
    write_atomic(private_folder(root) / f"{experiment.id}.json", experiment.patch.model_dump_json())


def with_private_patch(root: Path, record: Experiment) -> Experiment:
    """A stored record with the lines that it withholds, in the clone that has them."""
    if any(isinstance(change, AbridgedChange) and change.withheld for change in record.patch.files):
        with suppress(QxError, ValidationError):
            patch = Patch.model_validate_json(read_text(private_folder(root) / f"{record.id}.json", RECORD_BYTES))
            if patch.fingerprint == record.patch.fingerprint:
                return record.replace(patch=patch)
    return record
