# SPDX-License-Identifier: MIT
"""qx on the Level Zero driver, which compiles and accepts work but computes nothing."""

import json

import pytest

from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Workspace
from qx.device.builds.units import make_unit
from qx.device.session import Machine, scratch_folder
from qx.device.worker import Buffer
from support import commit_all, git, qx, qx_json

PARTS = {
    "max": ("pvc", "xmx_bf16"),
    "b60": ("bmg_g21", "xmx_bf16"),
    "b70": ("bmg_g31", "simd_fp16"),
    "lunar-lake": ("lnl_m", "xmx_bf16"),
}
BACKLOG = "# Backlog\n\n## Beam\n\n### 1. Fewer repeats\n- Kernel: scale\n- Steps: tune plain\n"


def launch_planted_kernel(root):
    """Returns the device's session, and the sample of one call."""
    workspace = Workspace.find(root)
    with scratch_folder(workspace) as scratch:
        machine = Machine(workspace, scratch, Progress())
        session = machine.session(*machine.devices)
        unit = make_unit(workspace.kernel("scale"), Setting(variant="plain"), "f32")
        entry = session.builder.build([unit], progress=Progress())[unit]
        with session.start([entry]) as worker:
            session.ready(worker, timed=True).define(0, [4, 64], [1.0], [Buffer(1024)] * 3)
            return session, worker.call(0, entry)


@pytest.mark.parametrize("part", PARTS)
def test_a_part_is_discovered_and_a_run_stops_at_the_self_test(planted, pose_as, part):
    (planted / "qx.yaml").write_text("schema: 1\ntargets: [intel-gpu]\n")
    (planted / "perf").mkdir()
    (planted / "perf/backlog.md").write_text(BACKLOG)
    commit_all(planted)
    pose_as(part)
    found = qx_json(planted, "doctor", status=3)
    [device] = found["devices"]
    assert found["sandboxed"] and (device["architecture"], device["tier"], device["roofline"]) == (*PARTS[part], None)
    assert ("oneAPI 2026.0" in (device["advice"] or "")) == (part == "b70")

    said = qx(planted, "run", "--beam", "--commit", status=3)
    assert "fails its self-test: the driver accepted a kernel, but no result came back" in said.stdout + said.stderr
    assert git(planted, "status", "--porcelain") == "" and not (planted / "perf/results").exists()


@pytest.mark.parametrize("part", PARTS)
def test_a_kernel_launches_and_zero_timestamps_give_way_to_the_hosts_clock(planted, pose_as, part):
    pose_as(part)
    session, sample = launch_planted_kernel(planted)
    assert session.sandboxed and sample.device_ns > 0
    assert session.environment().clock == "host" and "the host's clock" in session.environment().label


@pytest.mark.parametrize(("part", "unasked"), [("b60", {}), ("max", {"registers": 256, "spill_bytes": 0})])
def test_the_driver_reports_the_spills_that_the_compiler_foretells(planted, spilling, pose_as, part, unasked):
    [foretold] = qx_json(planted, "inspect", "scale", "--source", spilling, "--target", part)["kernels"]
    pose_as(part)
    assert qx_json(planted, "inspect", "scale", "--source", spilling)["kernels"] == [foretold | unasked]


@pytest.mark.parametrize("part", ["max", "b60"])
def test_a_pack_built_ahead_of_time_loads(planted, tmp_path, pose_as, part):
    qx(planted, "build", "--target", f"intel_gpu_{PARTS[part][0]}", "--pack", tmp_path / "scale.qxpack")
    qx(tmp_path, "pack", "open", tmp_path / "scale.qxpack", tmp_path / "away")
    pose_as(part)
    assert launch_planted_kernel(tmp_path / "away")[1].device_ns > 0
    assert qx_json(tmp_path / "away", "inspect", "scale")["kernels"][0]["registers"] == 128


def test_the_full_checkup_measures_nothing_on_a_driver_that_computes_nothing(tmp_path, pose_as):
    pose_as("b70")
    qx(tmp_path, "doctor", "--full", status=3)
    checks = {check["name"]: check for check in json.loads((tmp_path / "qx-doctor.json").read_text())["checks"]}
    failed = {name: check["remedy"] for name, check in checks.items() if check["status"] == "fail"}
    assert failed.keys() == {"the runtime", "the self-test", "torch"} and all(failed.values())
    assert {checks[name]["status"] for name in ("the clocks", "the roofline", "the calibration")} == {"not_run"}
