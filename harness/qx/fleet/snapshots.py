# SPDX-License-Identifier: MIT
"""The workspace as plain data, and a node's copy of it, so that nodes need no shared file system."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from qx.base.errors import BadInput
from qx.base.limits import MIB, SNAPSHOT_BYTES
from qx.cpp.suffixes import CPP_SUFFIXES
from qx.git.files import listed_files
from qx.git.repo import init_repository
from qx.record.documents.pages import PATHS
from qx.record.store import RESULTS

# Any other untracked file may be a key.
_UNTRACKED = ("kernels", *(f"*{suffix}" for suffix in CPP_SUFFIXES))
# No judge reads the first three. A node's git would hide tracked files that the last one names.
_LEFT_OUT = [f":(exclude){path}" for path in ("build", RESULTS, *PATHS, "qx.yaml", "*.gitignore")]


class File(NamedTuple):
    content: bytes
    mode: int


Files = dict[str, File]


class Snapshots:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._stamps: dict[str, tuple[int, int, int]] = {}
        self._files: Files = {}

    def take(self) -> Files:
        """The same object again for as long as no file changes."""
        stats = {path: (self._root / path).stat() for path in self._paths()}
        if sum(stat.st_size for stat in stats.values()) > SNAPSHOT_BYTES:
            largest = max(stats, key=lambda path: stats[path].st_size)
            raise BadInput(
                f"{self._root}: its files exceed the {SNAPSHOT_BYTES // MIB} MiB that --ray sends to the nodes. "
                f"The largest is {largest}. Untrack large files, or run without --ray."
            )
        stamps = {path: (stat.st_ino, stat.st_ctime_ns, stat.st_size) for path, stat in stats.items()}
        if stamps != self._stamps:
            self._files = {
                path: self._files[path]
                if stamp == self._stamps.get(path)
                else File((self._root / path).read_bytes(), stats[path].st_mode & 0o777)
                for path, stamp in stamps.items()
            }
            self._stamps = stamps
        return self._files

    def _paths(self) -> Iterator[str]:
        tracked = self._listed("--cached", "--recurse-submodules", "--", ".")
        for path in [*tracked, *self._listed("--others", "--exclude-standard", "--", *_UNTRACKED)]:
            if (self._root / path).is_file():
                yield path
            elif (self._root / path).is_symlink() and (self._root / path).resolve().is_relative_to(self._root):
                yield from (
                    f"{path}/{file.relative_to(self._root / path)}"
                    for file in (self._root / path).rglob("*")
                    if file.is_file()
                )

    def _listed(self, *arguments: str) -> list[str]:
        return listed_files(self._root, *arguments, *_LEFT_OUT)


class Mirror:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._files: Files = {}
        root.mkdir()
        # The judge asks git which files there are, and which of them include a header.
        init_repository(root)

    def show(self, files: Files) -> None:
        for path, file in self._files.items():
            if files.get(path) != file:
                (self.root / path).unlink(missing_ok=True)
        for path, file in files.items():
            if self._files.get(path) != file:
                (self.root / path).parent.mkdir(parents=True, exist_ok=True)
                (self.root / path).write_bytes(file.content)
                (self.root / path).chmod(file.mode)
        self._files = files
