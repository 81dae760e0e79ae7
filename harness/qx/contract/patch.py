# SPDX-License-Identifier: MIT
"""A candidate's change to the workspace, as whole files before and after."""

import difflib
from collections.abc import Mapping

from pydantic import BaseModel

from qx.base.files import digest


class FileChange(BaseModel, frozen=True):
    path: str
    """Relative to the workspace, with forward slashes."""
    before: str | None
    """None where the file does not exist."""
    after: str | None

    def diff(self) -> str:
        lines = difflib.unified_diff(
            _lines(self.before),
            _lines(self.after),
            "/dev/null" if self.before is None else f"a/{self.path}",
            "/dev/null" if self.after is None else f"b/{self.path}",
        )
        return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)


class Patch(BaseModel, frozen=True):
    files: list[FileChange] = []

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.files]

    @property
    def after(self) -> Mapping[str, str | None]:
        return {change.path: change.after for change in self.files}

    @property
    def fingerprint(self) -> str:
        """Equal for patches that leave the same files."""
        return digest(repr(sorted(self.after.items())))

    def diff(self) -> str:
        return "".join(change.diff() for change in self.files)

    def reversed(self) -> "Patch":
        return Patch(files=[FileChange(path=file.path, before=file.after, after=file.before) for file in self.files])


def _lines(text: str | None) -> list[str]:
    # Not str.splitlines, which also splits at form feeds, as git does not.
    *whole, rest = (text or "").split("\n")
    return [f"{line}\n" for line in whole] + [rest] * bool(rest)
