# SPDX-License-Identifier: MIT
"""Binaries stored under their own hash, and found by the key of what they were built from."""

import contextlib
import os
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from qx.base.files import digest, write_atomic
from qx.base.limits import MIB

KEPT_BYTES = 512 * MIB
# Another command may still be running what it found this long ago.
IN_USE_S = 3600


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
        with contextlib.suppress(OSError):  # a cache that cannot be written is not trimmed either
            os.utime(self._keys / key)
        return Binary(path)

    def store(self, keys: list[str], content: bytes) -> Binary:
        binary = Binary(self.binaries / digest(content))
        # Two commands may have built the same thing at once.
        with FileLock(self.folder / "store.lock"):
            write_atomic(binary.path, content)
            binary.path.chmod(0o755)
            for key in keys:
                (self._keys / key).write_bytes(bytes.fromhex(binary.sha256))
            self._trim()
        return binary

    def _trim(self) -> None:
        """Drops the binaries that were found longest ago, until the rest fit."""
        sizes = {path.name: path.stat().st_size for path in self.binaries.iterdir()}
        excess = sum(sizes.values()) - KEPT_BYTES
        if excess <= 0:
            return
        keys: dict[str, list[Path]] = defaultdict(list)
        for key in self._keys.iterdir():
            keys[key.read_bytes().hex()].append(key)
        last_use = {name: max((key.stat().st_mtime for key in keys[name]), default=0) for name in sizes}
        # Down to well below the limit, so that the keys are not read again at the next build.
        excess += KEPT_BYTES // 8
        for name in sorted(sizes, key=last_use.__getitem__):
            if excess <= 0 or last_use[name] > time.time() - IN_USE_S:
                return
            for path in (*keys[name], self.binaries / name):
                path.unlink()
            excess -= sizes[name]
