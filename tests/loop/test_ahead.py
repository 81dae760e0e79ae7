# SPDX-License-Identifier: MIT
"""The CPU stands in for a GPU, beside whose timing qx compiles. The CPU's lock still keeps the two apart."""

import threading
import time

import pytest

from beam.beams import family, patch_step, write_backlog
from qx.contract.workspace import Workspace
from qx.device.builds.builder import Builder
from qx.device.session import DeviceSession
from qx.experiment.pipeline import PipelineOptions
from qx.loop.phases import Watcher
from qx.loop.run import RunOptions, work_beam


@pytest.mark.parametrize("is_gpu", [True, False])
def test_the_next_patch_is_built_while_a_gpu_judges_this_one(planted, monkeypatch, is_gpu):
    wrong, following = (patch_step(planted, name, "* factor", f"* {name}") for name in ("2", "3"))
    forbidden = patch_step(planted, "cheat", "import", "# 4\nimport", "kernels/scale/reference.py")
    write_backlog(planted, family("Wrong twice", f"{wrong}; {following}; {forbidden}"))
    build, asked = Builder.build, []

    def watched(self, *groups, progress):
        groups = [list(group) for group in groups]
        is_ahead = threading.current_thread() is not threading.main_thread()
        asked.append((is_ahead, any("* 3" in unit.source for group in groups for unit in group)))
        return build(self, *groups, progress=progress)

    monkeypatch.setattr(Builder, "build", watched)
    if is_gpu:
        monkeypatch.setattr(DeviceSession, "compiles_while_timing", True)
    result = work_beam(Workspace.find(planted), RunOptions(time.monotonic(), PipelineOptions()), Watcher())

    assert [each.reason for each in result.experiments][:3] == ["wrong_result", "wrong_result", "forbidden"]
    assert [is_ahead for is_ahead, is_following in asked if is_following] == [True] * is_gpu + [False]
    assert sum(is_ahead for is_ahead, _ in asked) == is_gpu
