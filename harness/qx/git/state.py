# SPDX-License-Identifier: MIT
"""Whether a repository is in a state for qx to edit, commit and push."""

import time
from pathlib import Path

import psutil

from qx.base.errors import NeedsPerson
from qx.git.process import GitFailed, ask_git, run_git
from qx.git.repo import Git

LOCK_PATIENCE_S = 5.0
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


def unfinished_operation(git: Git) -> str | None:
    """Its command, such as `rebase`."""
    return next((name for marker, name in _OPERATIONS.items() if (git.folder / marker).exists()), None)


def require_no_operation(git: Git) -> None:
    if name := unfinished_operation(git):
        next_step = f"Finish it (`git {name} --continue` or `--abort`), then run qx again."
        raise GitFailed(f"a git {name} is under way", next_step=next_step)


def require_on_branch(git: Git, branch: str) -> None:
    """Raises where nothing may be committed to `branch` now."""
    require_no_operation(git)
    current = git.branch()
    if current is None:
        next_step = "Choose one (`git switch BRANCH`), then run qx again."
        raise GitFailed("HEAD is detached, and qx never makes a branch", next_step=next_step)
    if current != branch:
        next_step = "Choose one, then run qx again."
        raise GitFailed(f"the branch changed to {short_name(current)} while qx was recording", next_step=next_step)


def short_name(branch: str) -> str:
    return branch.removeprefix("refs/heads/")


def held_lock(git: Git) -> Path | None:
    """A lock file of git's that is still there after a short wait, such as that of an editor's `git status`."""
    locks = _lock_files(git)
    deadline = time.monotonic() + LOCK_PATIENCE_S
    while (held := next((lock for lock in locks if lock.exists()), None)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return held


def clear_stale_locks(git: Git) -> list[Path]:
    """After qx died in a commit: removes git's lock files, unless a git process is alive that may hold them."""
    stale = [lock for lock in _lock_files(git) if lock.exists()]
    if not stale or _git_is_running(git):
        return []
    for lock in stale:
        lock.unlink(missing_ok=True)
    return stale


def _lock_files(git: Git) -> list[Path]:
    return [git.path(f"{name}.lock") for name in ("index", "HEAD", git.branch()) if name]


def _git_is_running(git: Git) -> bool:
    for process in psutil.process_iter(["name", "cwd", "status"]):
        name, folder, status = (process.info[key] for key in ("name", "cwd", "status"))
        is_git = (name or "").startswith("git") and status != psutil.STATUS_ZOMBIE
        if is_git and (not folder or any(Path(folder).is_relative_to(place) for place in (git.top, git.folder))):
            return True
    return False


def require_checked_out(root: Path, folder: str) -> None:
    """qx would take the files that a sparse checkout leaves out for missing, and start them afresh."""
    if ask_git(root, "config", "--type=bool", "core.sparseCheckout") != "true":
        return
    rows = run_git(root, "ls-files", "-z", "-t", "--", folder).split("\0")
    if absent := next((row[2:] for row in rows if row.startswith("S ") and not (root / row[2:]).exists()), None):
        raise NeedsPerson(
            f"{absent} is outside this sparse checkout, so qx cannot see what was done before. "
            f"Run `git sparse-checkout add {folder}` in {root}, then run qx again."
        )
