# SPDX-License-Identifier: MIT
"""Installing the evidence policy as git hooks."""

import shlex
import sys
from pathlib import Path

from qx.base.errors import BadInput
from qx.base.files import write_atomic
from qx.contract.workspace import Workspace
from qx.record.policy.check import repository_of

_MARK = "# Written by `qx policy install-hook`."
# Only the second hook sees the message, in which a claim of speed would stand.
_HOOKS = {"pre-commit": "--staged", "commit-msg": '--staged --message "$message"'}


def install_hooks(workspace: Workspace) -> list[Path]:
    git = repository_of(workspace)
    hooks = {git.path(f"hooks/{name}"): options for name, options in _HOOKS.items()}
    for path in hooks:
        if path.is_symlink() or (path.exists() and _MARK.encode() not in path.read_bytes()):
            raise BadInput(
                f"{path}: you have a hook there, so qx wrote none. "
                "Add `qx policy check --staged || exit 1` to your pre-commit hook."
            )
    folder = shlex.quote(f"./{git.prefix}")
    for path, options in hooks.items():
        lines = [
            "#!/bin/sh",
            _MARK,
            f"test -f {folder}qx.yaml || exit 0",
            *(['message=$(realpath "$1")'] if "$message" in options else []),
            # In a linked worktree git sets this, and would then take the workspace's folder for the top.
            "unset GIT_DIR",
            f"exec {shlex.quote(sys.executable)} -m qx -C {folder} policy check {options}",
        ]
        write_atomic(path, "\n".join(lines) + "\n")
        path.chmod(0o755)
    return list(hooks)
