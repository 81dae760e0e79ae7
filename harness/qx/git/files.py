# SPDX-License-Identifier: MIT
"""Asking git which files a workspace has. Paths are relative to `root`."""

from collections.abc import Iterable
from pathlib import Path

from qx.base.errors import BadInput
from qx.git.process import GitFailed, run_git
from qx.git.repo import Git

_NO_MATCH = 1


def listed_files(root: Path, *ls_files_arguments: str) -> list[str]:
    try:
        return _paths(run_git(root, "ls-files", "-z", *ls_files_arguments))
    except GitFailed as error:
        advice = "Run `git status` there to see why, or `qx init .`."
        raise BadInput(f"{root}: git cannot list its files. {advice}") from error


def repository_files(root: Path) -> list[str]:
    """Tracked files, and untracked ones that git does not ignore."""
    others = (path for path in listed_files(root, "--others", "--exclude-standard") if not path.startswith("build/"))
    paths = {path.removesuffix("/") for path in (*listed_files(root, "--cached"), *others)}
    return sorted(path for path in paths if (root / path).exists())


def files_matching(root: Path, regex: str, suffixes: Iterable[str]) -> list[str]:
    """Those with a line that matches the POSIX extended `regex`, also where git does not look after `root`."""
    scope = "--untracked" if Git.at(root) else "--no-index"
    names = [*(f"*{suffix}" for suffix in suffixes), ":(exclude)build/"]
    try:
        return _paths(run_git(root, "grep", scope, "-lzE", "--no-color", "--no-full-name", "-e", regex, "--", *names))
    except GitFailed as error:
        if error.exit_status == _NO_MATCH:
            return []
        raise


def _paths(listing: str) -> list[str]:
    return [path for path in listing.split("\0") if path]
