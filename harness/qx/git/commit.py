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
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from qx.git.process import GitFailed, execute
from qx.git.repo import Blob, Git

HOOK_TIMEOUT_S = 1800
_FIRST_WITH_HOOK_RUN = [2, 36]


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


def run_hook(git: Git, name: str, *arguments: str, index: Path | None = None) -> None:
    if not os.access(git.path(f"hooks/{name}"), os.X_OK):
        return
    if [int(number) for number in re.findall(r"\d+", git.run("version"))] < _FIRST_WITH_HOOK_RUN:
        raise GitFailed(f"running the {name} hook needs git 2.36 or later")
    environment = {"GIT_EDITOR": ":"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
    command = ["git", "-C", str(git.top), "hook", "run", name, "--", *arguments]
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
