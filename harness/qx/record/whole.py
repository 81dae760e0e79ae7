# SPDX-License-Identifier: MIT
"""From a record's abridged patch back to whole files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from qx.base.errors import BadInput, NeedsPerson
from qx.base.files import read_source
from qx.base.limits import SOURCE_BYTES
from qx.base.source_text import text_of
from qx.contract.records.experiment import APPLIED, Experiment
from qx.contract.records.hunks import applied_by_context, with_line_ends_of
from qx.contract.records.patch import AbridgedChange, Change, FileChange, Patch, text_digest
from qx.git.process import GitFailed, git_output


def whole_patch(root: Path, experiment: Experiment, history: Sequence[Experiment]) -> Patch:
    """Its patch with whole files, in this clone's line ends. `history` is oldest first."""
    return Patch(files=[_whole(root, change, experiment, history) for change in experiment.patch.files])


def around(change: Change, text: str | None) -> FileChange | None:
    """The whole change, if `text` is the file before it or after it."""
    undo = change.reversed().onto(text)
    return undo.reversed() if undo else change.onto(text)


def _whole(root: Path, change: Change, experiment: Experiment, history: Sequence[Experiment]) -> FileChange:
    today = _today(root, change.path)
    if found := around(change, today):
        return found
    if isinstance(change, AbridgedChange):
        versions = _versions(root, change.path, today, experiment.commit, history)
        found = next(filter(None, (around(change, text) for text in versions)), None)
        found = found or _by_context(change, today, experiment.verdict in APPLIED)
    else:
        found = change
    if not found:
        raise NeedsPerson(
            f"{change.path} has changed where {experiment.id} changed it, and this clone lacks the version that it was "
            f"judged on. Fetch more history (`git fetch --unshallow`), use the clone that recorded it, or make the "
            f"change by hand from `qx review show {experiment.id}`."
        )
    if today is None or ("\r\n" in today) == ("\r\n" in (found.before or found.after or "")):
        return found
    before, after = (with_line_ends_of(today, text) for text in (found.before, found.after))
    return FileChange(path=change.path, before=before, after=after)


def _today(root: Path, path: str) -> str | None:
    """A refused candidate may name a file outside the workspace, which qx never reads."""
    with suppress(BadInput, OSError):
        if (root / path).resolve().is_relative_to(root.resolve()):
            return read_source(root / path, SOURCE_BYTES)
    return None


def _versions(
    root: Path, path: str, today: str | None, commit: str | None, history: Sequence[Experiment]
) -> Iterator[str | None]:
    """What the file may have been: back from today and on from `commit`, through the recorded changes."""
    changes = [change for record in history for change in record.patch.files if change.path == path]
    yield from _reached(today, [change.reversed() for change in reversed(changes)])
    with suppress(GitFailed):
        if commit and commit.isalnum():
            yield from _reached(text_of(git_output(root, "cat-file", "blob", f"{commit}:./{path}")), changes)


def _reached(start: str | None, changes: Sequence[Change]) -> Iterator[str | None]:
    yield start
    known = {text_digest(start): start}
    for change in changes:
        before, after = change.digests
        if before in known and after not in known and (whole := change.onto(known[before])):
            known[after] = whole.after
            yield whole.after


def _by_context(change: AbridgedChange, today: str | None, is_applied: bool) -> FileChange | None:
    """The same edit between today's file and another. An applied one is looked for in today's first."""
    if today is None or None in change.digests or change.has_blanks:
        return None
    for undo in (is_applied, not is_applied):
        other = applied_by_context((change.reversed() if undo else change).hunks, today)
        if other is not None:
            found = FileChange(path=change.path, before=today, after=other)
            return found.reversed() if undo else found
    return None
