# SPDX-License-Identifier: MIT
"""Making a commit beside the user's index, with the user's hooks.

`git commit` would let a hook's `git add` sweep the user's unstaged work in, and could not name the commit before the
branch moves. Here the tree is fixed before any hook runs, and moving the branch is a step of its own.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from qx.base.files import write_atomic
from qx.git.process import TIMEOUT_S, GitFailed, execute
from qx.git.repo import Blob, Git

HOOK_TIMEOUT_S = 1800
_FIRST_WITH_HOOK_RUN = [2, 36]
# With the old value, git refuses if the user has committed meanwhile. The caller repeats the rest where it fails.
_MOVE = """
git -C "$1" update-ref -m "commit: qx" "$2" "$3" "$4" || exit
exec 2>/dev/null
git -C "$1" update-index -z --index-info <"$5"
shift 5
while [ $# -gt 0 ]; do
  if [ -e "$2" ]; then cmp -s "$1" "$2"; else [ ! -e "$1" ]; fi && mv -f "$3" "$1" || rm -f "$3"
  shift 3
done
"""


class Replacement(NamedTuple):
    target: Path
    expected: str | None
    """The target stays if it holds anything else."""
    ready: Path


def build_commit(git: Git, parent: str | None, blobs: Mapping[str, Blob | None], message: str, scratch: Path) -> str:
    """The id of a commit that is on no branch yet: `parent` with these files changed."""
    if not (git.ask("var", "GIT_AUTHOR_IDENT") and git.ask("var", "GIT_COMMITTER_IDENT")):
        raise GitFailed("git does not know who commits; set user.name and user.email with `git config`")
    with _emptied(scratch):
        index, message_file = scratch / "index", scratch / "COMMIT_EDITMSG"
        git.run("read-tree", parent or "--empty", index=index)
        git.stage(blobs, index)
        tree = git.run("write-tree", index=index)
        message_file.write_text(message, encoding="utf-8")
        run_hook(git, "pre-commit", index=index)
        run_hook(git, "prepare-commit-msg", str(message_file), "message", index=index)
        run_hook(git, "commit-msg", str(message_file), index=index)
        signing = ["-S"] if git.ask("config", "--type=bool", "commit.gpgSign") == "true" else []
        return git.run("commit-tree", *signing, *(["-p", parent] if parent else []), "-F", str(message_file), tree)


def move_branch(
    git: Git,
    branch: str,
    commit: str,
    parent: str | None,
    entries: Mapping[str, Blob | None],
    replacements: Sequence[Replacement],
    scratch: Path,
) -> None:
    """Moves the branch, the index and the working tree in one process, which outlasts a kill of qx.

    If the last two lagged behind the branch, the user's next `git commit` would undo qx's.
    """
    with _emptied(scratch):
        write_atomic(scratch / "entries", git.index_info(entries))
        files = []
        for number, (target, expected, ready) in enumerate(replacements):
            if expected is not None:
                write_atomic(scratch / str(number), expected)
            files += [str(target), str(scratch / str(number)), str(ready)]
        arguments = [str(git.root), branch, commit, parent or "", str(scratch / "entries"), *files]
        try:
            done = execute(["sh", "-c", _MOVE, "update-ref", *arguments], {}, TIMEOUT_S, own_session=True)
        except subprocess.TimeoutExpired as error:
            raise GitFailed(f"git update-ref took over {TIMEOUT_S} s") from error
    if done.returncode:
        raise GitFailed("git update-ref failed", done.stderr.decode(errors="replace"))


def has_hook(git: Git, name: str) -> bool:
    """As a file, or in git's configuration."""
    is_file = os.access(git.path(f"hooks/{name}"), os.X_OK)
    return is_file or git.ask("config", "--get-regexp", r"^hook\..+\.event$", f"^{name}$") is not None


def run_hook(git: Git, name: str, *arguments: str, index: Path | None = None) -> None:
    if not has_hook(git, name):
        return
    if [int(number) for number in re.findall(r"\d+", git.run("version"))] < _FIRST_WITH_HOOK_RUN:
        raise GitFailed(f"running the {name} hook needs git 2.36 or later")
    environment = {"GIT_EDITOR": ":"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
    command = ["git", "-C", str(git.top), "hook", "run", "--ignore-missing", name, "--", *arguments]
    with tempfile.NamedTemporaryFile() as output:
        # Into a file: GitPython offers only pipes, which a hook's background child would hold open.
        redirected = ["sh", "-c", 'exec "$@" >"$0" 2>&1', output.name, *command]
        try:
            done = execute(redirected, environment, HOOK_TIMEOUT_S, own_session=False)
        except subprocess.TimeoutExpired as error:
            raise GitFailed(f"the {name} hook took over {HOOK_TIMEOUT_S} s") from error
        if done.returncode:
            raise GitFailed(f"the {name} hook refused", output.read().decode(errors="replace"))


@contextmanager
def _emptied(folder: Path) -> Iterator[None]:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
