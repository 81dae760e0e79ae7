# SPDX-License-Identifier: MIT
"""A candidate's change to the workspace: whole files before and after, or in a record just the lines around it."""

from collections.abc import Callable, Mapping

from pydantic import BaseModel

from qx.base.files import digest
from qx.contract.records.hunks import StoredHunk, applied, hunks_between, unified, with_lf, with_line_ends_of

WITHHELD = "[not committed]"
"""Stands in a record for a line that it may not hold."""


def text_digest(text: str | None) -> str | None:
    """The same in every clone, whichever line ends git gives the file there."""
    return None if text is None else digest(with_lf(text))


class _Change(BaseModel, frozen=True):
    path: str
    """Relative to the workspace, with forward slashes."""

    @property
    def digests(self) -> tuple[str | None, str | None]:
        """Before and after; None where the file does not exist."""
        raise NotImplementedError

    def finds(self, text: str | None) -> bool:
        """Whether `text` is the file that the change was made against."""
        return text_digest(text) == self.digests[0]

    def leaves(self, text: str | None) -> bool:
        return text_digest(text) == self.digests[1]


class FileChange(_Change, frozen=True):
    before: str | None
    """None where the file does not exist."""
    after: str | None

    @property
    def digests(self) -> tuple[str | None, str | None]:
        return text_digest(self.before), text_digest(self.after)

    def diff(self) -> str:
        return unified(self.path, hunks_between(self.before, self.after), self.before is None, self.after is None)

    def reversed(self) -> "FileChange":
        return FileChange(path=self.path, before=self.after, after=self.before)

    def onto(self, text: str | None) -> "FileChange | None":
        """The whole change with the line ends of `text`, if that is the file which it finds."""
        if text == self.before:
            return self
        if not self.finds(text):
            return None
        return FileChange(path=self.path, before=text, after=with_line_ends_of(text, self.after))


class AbridgedChange(_Change, frozen=True):
    """How a record keeps a change of a long file, or of one with the user's uncommitted lines."""

    before_sha256: str | None
    after_sha256: str | None
    hunks: list[StoredHunk]
    withheld: bool = False
    """Some of its lines are blanked out, or lie only in the clone that made the record."""
    meaning: str | None = None
    """A digest of the file afterwards, apart from comments and layout."""

    @property
    def digests(self) -> tuple[str | None, str | None]:
        return self.before_sha256, self.after_sha256

    @property
    def before(self) -> str | None:
        raise TypeError(f"the record holds only part of {self.path}: use finds, leaves, onto or whole_patch")

    @property
    def after(self) -> str | None:
        return self.before

    @property
    def has_blanks(self) -> bool:
        return any(line[1:].strip() == WITHHELD for hunk in self.hunks for line in hunk.lines)

    def diff(self) -> str:
        return unified(self.path, self.hunks, self.before_sha256 is None, self.after_sha256 is None)

    def reversed(self) -> "AbridgedChange":
        ends = {"before_sha256": self.after_sha256, "after_sha256": self.before_sha256, "meaning": None}
        return self.model_copy(update={**ends, "hunks": [hunk.reversed() for hunk in self.hunks]})

    def onto(self, text: str | None) -> FileChange | None:
        if not self.finds(text):
            return None
        after = None if self.after_sha256 is None else applied(self.hunks, text or "")
        return FileChange(path=self.path, before=text, after=after) if self.leaves(after) else None


Change = FileChange | AbridgedChange


class Patch(BaseModel, frozen=True):
    files: list[Change] = []

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.files]

    @property
    def after(self) -> Mapping[str, str | None]:
        """Not of a stored record's patch, which may be abridged."""
        return {change.path: change.after for change in self.files}

    @property
    def after_digests(self) -> Mapping[str, str | None]:
        return {change.path: change.digests[1] for change in self.files}

    @property
    def is_abridged(self) -> bool:
        return any(isinstance(change, AbridgedChange) for change in self.files)

    @property
    def withholds(self) -> bool:
        return any(isinstance(change, AbridgedChange) and change.withheld for change in self.files)

    @property
    def fingerprint(self) -> str:
        """Equal for patches that leave the same files."""
        return digest(repr(sorted(self.after_digests.items())))

    def diff(self) -> str:
        return "".join(change.diff() for change in self.files)

    def reversed(self) -> "Patch":
        return Patch(files=[change.reversed() for change in self.files])

    def onto(self, read: Callable[[str], str | None]) -> "Patch | None":
        """The whole patch, if `read` gives the very files that it was made against."""
        changes = [whole for change in self.files if (whole := change.onto(read(change.path)))]
        return Patch(files=[*changes]) if len(changes) == len(self.files) else None
