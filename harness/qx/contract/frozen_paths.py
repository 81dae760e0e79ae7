# SPDX-License-Identifier: MIT
"""Which paths the patterns of `frozen` name."""

import fnmatch
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from qx.base.errors import BadInput
from qx.base.files import read_text
from qx.base.limits import YAML_BYTES
from qx.base.yamlfile import line_of


def checked_pattern(pattern: str) -> str:
    try:
        _matcher(pattern)
    except (ValueError, re.error) as error:
        raise ValueError("not a pattern that git reads. Write it as in .gitignore") from error
    return pattern


def is_named(path: str, patterns: Sequence[str]) -> bool:
    """As in .gitignore, the last pattern that matches decides, and `!` takes a path out again."""
    return next((not pattern.startswith("!") for pattern in reversed(patterns) if _matcher(pattern)(path)), False)


def require_matches(root: Path, patterns: Sequence[str]) -> None:
    """A pattern that names nothing is a slip, and would leave open what it was meant to protect."""
    if (root / "qx-pack.json").exists():
        # An opened pack holds only part of the workspace, in which the patterns were checked.
        return
    unmatched = dict(enumerate(map(_matcher, patterns)))
    for path in _files(root) if patterns else ():
        if not (unmatched := {at: matches for at, matches in unmatched.items() if not matches(path)}):
            break
    for at in unmatched:
        line = line_of(read_text(root / "qx.yaml", YAML_BYTES), ["frozen", at])
        fix = "Write it as in .gitignore, relative to the workspace's root, or remove it"
        raise BadInput(f"qx.yaml:{line}: frozen: {patterns[at]!r:.200} matches no file. {fix}.")


@functools.cache
def _matcher(pattern: str) -> Callable[[str], bool]:
    """git has two kinds of pattern, and either counts: in a pathspec, unlike in .gitignore, `*` also crosses a `/`."""
    body = re.sub(r"^(?:\./)+", "/", pattern.removeprefix("!"))
    ignored = GitIgnoreSpec.from_lines([body or "#"])
    return lambda path: ignored.match_file(path) or fnmatch.fnmatchcase(path, body.removeprefix("/"))


def _files(root: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        # kernels/ first, where most patterns end the search.
        folders[:] = sorted(
            {*folders} - {".git"}, key=lambda name: (name != "kernels", name.startswith((".", "build")))
        )
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        yield from (prefix + name for name in files)
        yield from (f"{prefix}{name}/" for name in folders)
        if "kernel.yaml" in files:
            # Routes may be frozen before there is one.
            yield f"{prefix}routes/device.yaml"
