# SPDX-License-Identifier: MIT
"""Writing to a working tree in which the user may save a file at any moment."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from qx.base.errors import NeedsPerson
from qx.base.files import write_atomic
from qx.base.limits import DOCUMENT_BYTES
from qx.contract.records.patch import Change, FileChange, Patch
from qx.git.commit import Replacement
from qx.record.store import Store

_ATTEMPTS = 20


def swap(store: Store, change: Change) -> bool:
    """Makes the change, unless the file no longer is as the change expects."""
    target = (store.root / change.path).resolve()
    ready = _ready_copy(target)
    try:
        # The slow part, up to the sync, comes first, so that only microseconds lie between the look and the rename.
        if change.after is not None:
            _write_ready(target, change.after)
        if store.text(change.path, DOCUMENT_BYTES) != change.before:
            return False
        if change.after is None:
            (store.root / change.path).unlink(missing_ok=True)  # of a link, only the link
        else:
            ready.replace(target)
        return True
    except NeedsPerson as error:
        raise NeedsPerson(str(error).replace(str(ready), change.path)) from error
    finally:
        ready.unlink(missing_ok=True)


@contextmanager
def prepared(root: Path, changes: Sequence[FileChange]) -> Iterator[list[Replacement]]:
    """Each new version lies ready beside its file, so that a rename puts it in place."""
    targets = [(root / change.path).resolve() for change in changes]
    try:
        yield [
            Replacement(target, change.before, _write_ready(target, change.after or ""))
            for target, change in zip(targets, changes, strict=True)
        ]
    finally:
        for target in targets:
            _ready_copy(target).unlink(missing_ok=True)


def edit(store: Store, path: str, edited: Callable[[str | None], str | None]) -> None:
    """Starts again from the user's version if they save meanwhile."""
    for _ in range(_ATTEMPTS):
        before = store.text(path, DOCUMENT_BYTES)
        after = edited(before)
        if after == before or swap(store, FileChange(path=path, before=before, after=after)):
            return
    raise NeedsPerson(f"{path}: another program keeps rewriting it. Stop that, then run qx again: nothing is lost.")


def apply_whole(store: Store, patch: Patch) -> str | None:
    """Applies all of a patch that may be applied in part already; or none of it, and returns the file in the way."""
    for change in patch.files:
        if store.text(change.path) != change.after and not swap(store, change):
            for undo in patch.reversed().files:
                swap(store, undo)
            return change.path
    return None


def remove_leftovers(root: Path, paths: Iterable[str]) -> None:
    """The half-written copies that a kill may have left beside these files."""
    for path in paths:
        target = (root / path).resolve()
        for leftover in target.parent.glob(".*.qx-*"):
            if leftover.name.lstrip(".").startswith(f"{target.name}.qx-"):
                leftover.unlink()


def _write_ready(target: Path, text: str) -> Path:
    write_atomic(ready := _ready_copy(target), text)
    if target.exists():
        shutil.copymode(target, ready)
    return ready


def _ready_copy(target: Path) -> Path:
    return target.with_name(f".{target.name}.qx-ready")
