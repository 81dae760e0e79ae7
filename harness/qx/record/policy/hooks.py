# SPDX-License-Identifier: MIT
"""Installing the evidence policy as git hooks: one line for each workspace of the repository."""

import re
import shlex
import sys
from pathlib import Path

from qx.base.errors import BadInput
from qx.base.files import read_text, write_atomic
from qx.base.limits import SOURCE_BYTES
from qx.contract.workspace import Workspace
from qx.record.policy.check import repository_of

_MARK = "# Written by `qx policy install-hook`."
# Only the second hook sees the message, in which a claim of speed would stand.
_HOOKS = {"pre-commit": "--staged", "commit-msg": '--staged --message "$(realpath "$1")"'}
_CHECK = re.compile(r"(?:exec|test ! -f) .* -C (?P<folder>.+) policy check --staged.*")
# The rest of a hook that ends at its one workspace's check.
_SINGLE = re.compile(r'test -f .+qx\.yaml \|\| exit 0|message=\$\(realpath "\$1"\)|unset GIT_DIR')


def install_hooks(workspace: Workspace) -> list[Path]:
    git = repository_of(workspace)
    hooks = {git.path(f"hooks/{name}"): options for name, options in _HOOKS.items()}
    folder = shlex.quote(f"./{git.prefix}")
    for path in hooks:
        if path.is_symlink() or (path.exists() and _MARK.encode() not in path.read_bytes()):
            advice = (f"`{_check_line('qx', folder, options)}` to {name}" for name, options in _HOOKS.items())
            raise BadInput(f"{path}: you have a hook there, so qx wrote none. Add {', and '.join(advice)}.")
    for path, options in hooks.items():
        # A hook in the working tree may be committed, and then runs on other machines.
        is_shared = path.resolve().is_relative_to(git.top) and ".git" not in path.resolve().relative_to(git.top).parts
        program = "qx" if is_shared else f"{shlex.quote(sys.executable)} -m qx"
        lines = read_text(path, SOURCE_BYTES).splitlines() if path.exists() else ["#!/bin/sh", _MARK]
        folders = {folder, *(found["folder"] for found in map(_CHECK.fullmatch, lines) if found)}
        kept = [line for line in lines if not (_CHECK.fullmatch(line) or _SINGLE.fullmatch(line))]
        place = kept.index(_MARK) + 1
        kept[place:place] = [_check_line(program, each, options) for each in sorted(folders)]
        write_atomic(path, "\n".join(kept) + "\n")
        path.chmod(0o755)
    return list(hooks)


def _check_line(program: str, folder: str, options: str) -> str:
    # In a linked worktree git sets GIT_DIR, and would then take the workspace's folder for the top.
    return f"test ! -f {folder}qx.yaml || env -u GIT_DIR {program} -C {folder} policy check {options} || exit 1"
