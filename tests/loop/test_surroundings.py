# SPDX-License-Identifier: MIT
"""A real run whose terminal, build folder or incumbent lets it down."""

import fcntl
import os
import pty
import shutil
import signal
import subprocess
import sys
import termios
import time

from beam.beams import add_kernel, family, patch_step, write_backlog
from qx.beam.describe import describe_beam
from qx.contract.workspace import Workspace
from qx.experiment.pipeline import PipelineOptions
from qx.loop.phases import Watcher
from qx.loop.run import RunOptions, work_beam
from qx.record.store import Store
from support import commit_all, git, share_builds


def cheat(root, kernel="scale"):
    """A step that is rejected without a compile."""
    return patch_step(root, "cheat", "import", "#\nimport", f"kernels/{kernel}/reference.py")


def run(root, watcher=None):
    options = RunOptions(time.monotonic(), PipelineOptions(apply=True))
    return work_beam(Workspace.find(root), options, watcher or Watcher())


def outcomes(result):
    return [(each.kernel, each.reason) for each in result.experiments]


def take_terminal():
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    fcntl.ioctl(0, termios.TIOCSCTTY)


def test_a_terminal_that_hangs_up_closes_the_run_as_ctrl_c_does(planted):
    write_backlog(planted, family("A", f"{cheat(planted)}; tune plain"))
    commit_all(planted)
    terminal, line = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "qx", "-C", planted, "run", "--beam", "--commit"],
        **dict.fromkeys(["stdin", "stdout", "stderr"], line),
        env=os.environ | {"TERM": "xterm"},
        start_new_session=True,
        preexec_fn=take_terminal,
    ) as process:
        os.close(line)
        shown = b""
        while "▶ scale: tune".encode() not in shown:
            shown += os.read(terminal, 4096)
        os.close(terminal)
    store = Store(planted)
    assert (process.returncode, [each.stop_reason for each in store.runs()]) == (0, ["interrupted"])
    assert [each.reason for each in store.experiments()] == ["forbidden"]
    assert git(planted, "status", "--porcelain") == "" and (planted / "build/report.html").exists()


def test_deleting_the_build_folder_during_an_experiment_loses_nothing(planted):
    write_backlog(planted, family("A", "profile"))
    watcher, notes, stages = Watcher(), [], []

    def delete_once(stage, done, total):
        if stage not in stages:
            stages.append(stage)
            if len(stages) == 2:
                shutil.rmtree(planted / "build")
                share_builds(planted)

    watcher.progress.on_note = notes.append
    watcher.on_move = lambda move: setattr(watcher.progress, "on_stage", delete_once)
    result = run(planted, watcher)
    assert (outcomes(result), result.error) == ([("scale", "profile")], None)
    assert sum("build/ was deleted" in note for note in notes) == 1


def test_a_bug_in_the_incumbent_is_told_once_and_the_rest_of_the_beam_goes_on(planted):
    add_kernel(planted, "other")
    reference = planted / "kernels/scale/reference.py"
    right = reference.read_text()
    reference.write_text(right.replace("* factor", "* -factor").replace("mul(factor)", "mul(-factor)"))
    write_backlog(
        planted, family("A", "profile"), family("B", "tune plain"), family("C", cheat(planted, "other"), "other")
    )

    def states():
        return {each["title"]: each["state"] for each in describe_beam(Workspace.find(planted), None)["families"]}

    first = run(planted)
    assert (outcomes(first), first.error) == ([("scale", "incumbent_fails"), ("other", "forbidden")], None)
    assert "a bug in your code" in first.stop.explanation and "--goal fixes" in first.stop.explanation
    assert (states()["A"], states()["B"]) == ("waiting", "waiting")

    alone = run(planted)
    assert (outcomes(alone), alone.error.status) == ([("scale", "incumbent_fails")], 3)
    reference.write_text(right)
    assert (states()["A"], states()["B"]) == ("ready", "ready")
