# SPDX-License-Identifier: MIT
"""Binaries stored under their own hash, and found by the key of what they were built from."""

from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from qx.base.files import digest, write_atomic


@dataclass(frozen=True)
class Binary:
    path: Path

    @property
    def sha256(self) -> str:
        return self.path.name


class BuildCache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.binaries = self.folder / "binaries"
        self._keys = self.folder / "keys"
        self._intact: set[tuple[Path, int, int]] = set()
        for part in (self.binaries, self._keys):
            part.mkdir(parents=True, exist_ok=True)

    def find(self, key: str) -> Binary | None:
        """None too where the entry is cut short or damaged, so that it gets built again."""
        try:
            path = self.binaries / (self._keys / key).read_bytes().hex()
            state = (path, path.stat().st_size, path.stat().st_mtime_ns)
            if state not in self._intact and digest(path.read_bytes()) != path.name:
                return None
        except OSError:
            return None
        self._intact.add(state)
        return Binary(path)

    def store(self, keys: list[str], content: bytes) -> Binary:
        binary = Binary(self.binaries / digest(content))
        # Two commands may have built the same thing at once.
        with FileLock(self.folder / "store.lock"):
            write_atomic(binary.path, content)
            binary.path.chmod(0o755)
        for key in keys:
            (self._keys / key).write_bytes(bytes.fromhex(binary.sha256))
        return binary
