# SPDX-License-Identifier: MIT
"""Following a source's #include lines through a set of files."""

import functools
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence

from qx.base.files import without_bom

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)[">]', re.MULTILINE)


@functools.lru_cache(maxsize=512)
def includes_in(source: str) -> list[tuple[str, bool]]:
    """Each header's name as spelled, and whether it is in quotes."""
    return [(name, mark == '"') for mark, name in _INCLUDE.findall(without_bom(source))]


def included_files(
    sources: Mapping[str, str], folders: Sequence[str], read: Callable[[str], str | None]
) -> dict[str, str]:
    """All that `sources` include, under any #if, and that `read` has. Paths that leave its root are not asked for."""
    headers: dict[str, str] = {}
    pending = list(sources.items())
    while pending:
        includer, text = pending.pop()
        for name, _ in includes_in(text):
            for folder in (posixpath.dirname(includer), *folders):
                path = posixpath.normpath(posixpath.join(folder, name))
                if path in headers:
                    break
                if not path.startswith(("../", "/")) and (header := read(path)) is not None:
                    headers[path] = header
                    pending.append((path, header))
                    break
    return headers
