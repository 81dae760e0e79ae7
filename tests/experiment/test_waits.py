# SPDX-License-Identifier: MIT
"""What a win waits for follows from its record and the workspace, so it holds for an imported one too."""

import pytest

from qx.contract.records.experiment import Experiment, GateResult
from qx.contract.workspace import Workspace
from qx.device.discovery import devices_from
from qx.experiment.waits import with_waits
from support import CPU_REPORT, PLANTED_SOURCE, with_repeats

PASS = GateResult(status="pass")


def waits_of(root, results={}, **fields):  # noqa: B006
    workspace, results = Workspace.find(root), {"oracle": PASS, "parity": PASS, "sanitizer": PASS} | results
    device = devices_from([CPU_REPORT])[0]
    win = Experiment(
        kernel="scale",
        title="a win",
        patch=workspace.patch_to({PLANTED_SOURCE: with_repeats(root, 1)}),
        verdict="CANDIDATE",
        reason="faster",
        explanation="",
        device=device.name,
        gates={name: result.status for name, result in results.items() if name not in ("sanitizer", "large_sizes")},
        gate_results=results,
        **fields,
    )
    return with_waits(win, workspace, device).waits


@pytest.mark.parametrize("check", ["sanitizer", "large_sizes"])
def test_a_check_that_broke_off_makes_a_win_wait(planted, check):
    assert waits_of(planted) == []
    [wait] = waits_of(planted, {check: GateResult(detail="the worker died", broke_off=True)})
    assert "did not finish: the worker died" in wait


def test_one_of_the_repositorys_gates_has_to_name_the_kernel(planted):
    with (planted / "qx.yaml").open("a") as settings:
        settings.write("gates: [{name: lint, run: [lint], proof: [ok]}, {name: suite, run: [suite], proof: [ok]}]\n")
    silent = PASS.replace(unnamed=["scale"])
    assert waits_of(planted, {"lint": silent, "suite": PASS}) == []
    [wait] = waits_of(planted, {"lint": silent, "suite": silent})
    assert "names scale" in wait


def test_what_other_devices_run_has_to_have_been_built(planted):
    with (planted / "kernels/scale/kernel.yaml").open("a") as contract:
        contract.write("  matrix: {source: variants/plain.cpp, requires: [xmx]}\n")
    (planted / "kernels/scale/routes").mkdir()
    route = "device: Arc\nclass: intel-gpu\nrules: [{variant: plain, knobs: {kRepeats: 96}}]\n"
    (planted / "kernels/scale/routes/arc.yaml").write_text(route)
    labels = ["scale matrix in f32", "scale plain kRepeats=96 in f32"]
    assert waits_of(planted) == [f"it also changes {', '.join(labels)}, which nobody has built"]
    assert waits_of(planted, also_built=labels) == []
