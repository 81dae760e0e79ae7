# SPDX-License-Identifier: MIT
"""The example's variants, in every dtype, before the real gates. test_library.py has the other kernels."""

import pytest
import yaml

from qx.adopt.example import example_files
from qx.base.files import write_atomic
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Workspace
from qx.device.builds.units import make_unit
from qx.experiment.runner import open_runner
from qx.propose.patches.candidates import routed_to
from support import share_builds

# The rows are aligned, and longer than what `row_in_registers` keeps.
SHAPES = {
    "rms_norm": {"rows": 11, "dim": 4200},
    "softmax": {"rows": 11, "dim": 4200},
    "gemm": {"m": 70, "n": 72, "k": 40, "trans_a": 0, "trans_b": 1, "activation": 2},
}
DTYPES = ["f32", "f16", "bf16"]
RIVALS = {
    "rms_norm": ["row_in_registers", "sub_group_rows"],
    "softmax": ["online", "row_in_registers"],
    "gemm": ["local_tiles", "register_blocks"],
}
VARIANTS = [(name, variant) for name in SHAPES for variant in ("plain", *RIVALS[name])]


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    root = tmp_path_factory.mktemp("shipped")
    share_builds(root)
    for path, text in example_files("cpu").items():
        if path.endswith("kernel.yaml"):
            timed = {"priority": [{"shape": SHAPES[path.split("/")[1]]}], "guards": []}
            text = yaml.safe_dump(yaml.safe_load(text) | timed, sort_keys=False)
        write_atomic(root / path, text)
    workspace = Workspace.find(root)
    with open_runner(workspace, "cpu", Progress()) as runner:
        units = [
            make_unit(workspace.kernel(name), Setting(variant=variant), dtype)
            for name, variant in VARIANTS
            for dtype in DTYPES
        ]
        runner.judge.session.builder.build(units, progress=runner.judge.session.progress)
        yield runner.judge


@pytest.mark.parametrize(("name", "variant"), VARIANTS)
def test_a_shipped_variant_passes_both_gates(judge, name, variant):
    patch = routed_to(judge.workspace.kernel(name), judge.device, Setting(variant=variant))
    report = judge.gate(name, patch, seed=1)
    assert report.gates == {"oracle": "pass", "parity": "pass"}, report.explanation
