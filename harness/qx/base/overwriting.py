# SPDX-License-Identifier: MIT
"""The guard for a path that a user names: qx replaces only a file of the kind that it is about to write."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from qx.base.errors import BadInput

_HEAD_BYTES = 8192


def require_replaceable(path: Path, root: Path | None, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """Passes where `path` is missing, empty or of this kind. `kind` reads as in "not a report of qx's"."""
    if root:
        require_no_link_out(path, root)
    if not path.exists():
        return
    if not path.is_file():
        raise BadInput(f"{path}: not a file that qx can replace. Name a file.")
    try:
        replaceable = not path.stat().st_size or is_of_kind(path)
    except OSError as error:
        raise BadInput(f"{path}: cannot read it ({error.strerror}), so qx leaves it. Name another file.") from error
    if not replaceable:
        raise BadInput(f"{path}: not {kind}, so qx leaves it as it is. Name another file, or move this one away.")


def require_no_link_out(path: Path, root: Path) -> None:
    """A path that is plainly elsewhere passes: only one that seems to lie in the workspace has to."""
    inside, target = root.resolve(), Path(os.path.realpath(path))
    written = Path(os.path.normpath(path.absolute()))
    seems_inside = any(Path(os.path.realpath(folder)).is_relative_to(inside) for folder in written.parents)
    if seems_inside and not target.is_relative_to(inside):
        raise BadInput(
            f"{path}: a link leads from here to {target}, and qx follows none out of the workspace. "
            "Name that path itself, or replace the link with what it points to."
        )


def opens_with(pattern: bytes) -> Callable[[Path], bool]:
    """A test of a file's kind: whether the regular expression matches at its start. A dot matches any byte."""

    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(_HEAD_BYTES), re.DOTALL))

    return matches
