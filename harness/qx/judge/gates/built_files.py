# SPDX-License-Identifier: MIT
"""Whether a repository's gates compiled a file, by what they printed and by what they left in their copy."""

import mmap
import posixpath
from collections.abc import Collection, Iterator
from pathlib import Path

_ELF = b"\x7fELF"
_DEPENDENCY_LISTS = (".d", ".ninja_deps")


class BuildTraces:
    """Dependency lists name each source and header by its path, and an object file names its source."""

    def __init__(self, copy: Path, original_files: Collection[str], output: str) -> None:
        self._originals, self._output = original_files, output
        self._files = list(_build_outputs(copy, original_files))

    @property
    def has_compiled(self) -> bool:
        return bool(self._files)

    def name(self, path: str) -> bool:
        """By as much of its path as tells it from the repository's other files."""
        parts = path.split("/")
        namesakes = [
            f"/{other}" for other in self._originals if posixpath.basename(other) == parts[-1] and other != path
        ]
        endings = ("/".join(parts[start:]) for start in reversed(range(len(parts))))
        ending = next((each for each in endings if not any(other.endswith(f"/{each}") for other in namesakes)), path)
        compiling = [line for line in self._output.splitlines() if ending in line]
        return any(f"{ending}.o" in line or " -c " in line for line in compiling) or any(
            _holds(file, ending.encode()) for file in self._files
        )


def _build_outputs(copy: Path, originals: Collection[str]) -> Iterator[Path]:
    for file in copy.rglob("*"):
        if file.relative_to(copy).as_posix() not in originals and file.is_file() and not file.is_symlink():
            with file.open("rb") as opened:
                start = opened.read(len(_ELF))
            yield from [file] * bool(start == _ELF or (start and file.name.endswith(_DEPENDENCY_LISTS)))


def _holds(file: Path, text: bytes) -> bool:
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(text) >= 0
