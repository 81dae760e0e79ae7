# SPDX-License-Identifier: MIT
"""Starting git, through GitPython."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from qx.base.errors import NeedsPerson

TIMEOUT_S = 300
_MEND = "Mend that, then run qx again: finished experiments are kept."


class GitFailed(NeedsPerson):
    """`cause` is the message without its next step, for a caller that goes on. `what` lacks git's output too."""

    def __init__(self, what: str, output: str = "", *, next_step: str = _MEND, exit_status: int | None = None) -> None:
        lines = [line.strip() for line in output.splitlines() if line.strip() and not line.startswith("hint:")]
        self.cause = f"{what} ({' '.join(lines[-3:])[-300:]})" if lines else what
        self.what, self.exit_status = what, exit_status
        super().__init__(f"{self.cause}. {next_step}")


def git_output(folder: Path, *arguments: str, stdin: bytes = b"", index: Path | None = None) -> bytes:
    # With -C, as GitPython would take the current folder in place of one that is missing.
    command = ["git", "-C", str(folder), *arguments]
    environment = {"GIT_INDEX_FILE": str(index)} if index else {}
    try:
        # In a session of its own, git outlasts Ctrl-C or a kill of qx's group, and so takes its lock files away.
        done = execute(command, environment, TIMEOUT_S, stdin=stdin, own_session=True)
        if -done.returncode in (signal.SIGINT, signal.SIGHUP):  # it came before git had left qx's session
            done = execute(command, environment, TIMEOUT_S, stdin=stdin, own_session=True)
    except subprocess.TimeoutExpired as error:
        raise GitFailed(f"git {arguments[0]} took over {TIMEOUT_S} s") from error
    if done.returncode:
        raise GitFailed(f"git {arguments[0]} failed", done.stderr.decode(errors="replace"), exit_status=done.returncode)
    return done.stdout


def run_git(folder: Path, *arguments: str, stdin: bytes = b"", index: Path | None = None) -> str:
    """Its output, in which a path that is not UTF-8 still names its file."""
    return os.fsdecode(git_output(folder, *arguments, stdin=stdin, index=index)).removesuffix("\n")


def ask_git(folder: Path, *arguments: str) -> str | None:
    """The answer to a question that git answers with a failure where there is none."""
    try:
        return run_git(folder, *arguments)
    except GitFailed:
        return None


def execute(
    command: Sequence[str], environment: Mapping[str, str], timeout_s: float, *, stdin: bytes = b"", own_session: bool
) -> subprocess.CompletedProcess[bytes]:
    # GitPython would impose the C locale, on the user's hooks and filters too.
    locale = {name: os.environ.get(name, "") for name in ("LC_ALL", "LANGUAGE")}
    process = _gitpython().execute(
        command,
        as_process=True,
        istream=subprocess.PIPE,
        env={**locale, "GIT_TERMINAL_PROMPT": "0", **environment},
        start_new_session=own_session,
    )
    try:
        stdout, stderr = process.communicate(stdin, timeout=timeout_s)
    finally:
        if process.poll() is None:
            _terminate(process.pid)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def _terminate(pid: int) -> None:
    """Not a kill, so that git removes its lock files. git would leave its hook running."""
    parent = psutil.Process(pid)
    for process in [*parent.children(recursive=True), parent]:
        with suppress(psutil.Error):
            process.terminate()


def _gitpython() -> Any:
    """Loaded late, so that a command that asks git nothing does not wait for it."""
    try:
        import git
    except ImportError as error:
        raise NeedsPerson("qx needs git and GitPython. Check that `git version` works, or install qx anew.") from error
    return git.Git()
