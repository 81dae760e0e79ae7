# SPDX-License-Identifier: MIT
"""What belongs to one user of one clone, and is never committed: who pays, and the drafts that wait for a verdict."""

import math
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from qx.base.files import digest, write_atomic
from qx.contract.records.run import Run
from qx.git.repo import Git
from qx.record.store import RESULTS, RUN_FILE, Store, run_path

_OUTSIDE_GIT = ".qx-local"
_RESERVED = "reserved-microdollars"


@lru_cache(maxsize=8)
def local_folder(root: Path) -> Path:
    if (folder := _local_path(root)).name == _OUTSIDE_GIT:
        write_atomic(folder / ".gitignore", "*\n")
    return folder


@lru_cache(maxsize=8)
def _local_path(root: Path) -> Path:
    """In the git directory, where neither deleting build/ nor `git clean` reaches it."""
    if git := Git.at(root):
        return git.folder / f"qx-local-{digest(git.prefix)[:8]}"
    return root / _OUTSIDE_GIT


def spender(root: Path) -> str:
    """Tells this user's runs in this clone from all others, and says nothing about either."""
    path = local_folder(root) / "clone"
    if not path.is_file():
        write_atomic(path, secrets.token_hex(16))
    return digest(path.read_bytes() + str(os.getuid()).encode())[:12]


def own_spending(store: Store) -> float:
    """Dollars since this user's last --new-run. A colleague's runs neither add to them nor reset them."""
    runs = [run for run in store.runs() if run.usd or run.new_run]
    mine = spender(store.root) if runs else None
    foreign = _committed_by_others(store.root) if any(run.spender is None for run in runs) else set()

    def is_own(run: Run) -> bool:
        return run.spender == mine if run.spender else run_path(run) not in foreign

    spent = 0.0
    for run in filter(is_own, runs):
        spent = run.usd + (0 if run.new_run else spent)
    return spent + sum(int(path.suffix[1:]) for path in _reservations(store.root)) / 1e6


@contextmanager
def reserved(root: Path, usd: float) -> Iterator[None]:
    """Counts `usd` as spent until the block ends, and so for good if qx is killed in it."""
    # The amount is in the name, so that no kill leaves half of it.
    path = local_folder(root) / f"{_RESERVED}-{os.getuid()}-{secrets.token_hex(8)}.{math.ceil(usd * 1e6)}"
    write_atomic(path, "")
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def forget_reservations(root: Path) -> None:
    for path in _reservations(root):
        path.unlink()


def _reservations(root: Path) -> list[Path]:
    return [path for path in _local_path(root).glob(f"{_RESERVED}-{os.getuid()}-*") if path.suffix[1:].isdecimal()]


def _committed_by_others(root: Path) -> set[str]:
    """For the runs of an earlier qx, which name no spender."""
    if not (git := Git.at(root)):
        return set()
    me = (git.ask("var", "GIT_AUTHOR_IDENT") or "").partition("<")[2].partition(">")[0]
    files = f":(glob){RESULTS}/*/*/{RUN_FILE}"
    log = git.ask("log", "--format=%x00%ae", "--name-only", "--relative", "--diff-filter=A", "--", files) or ""
    commits = [commit.split("\n") for commit in log.split("\0")[1:]]
    return {path for author, *paths in commits if author.lower() != me.lower() for path in paths}
