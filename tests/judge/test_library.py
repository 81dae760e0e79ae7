# SPDX-License-Identifier: MIT
"""The root's kernels in bf16, against their oracles at their guard shapes. Their records hold the full gates."""

import shutil

import pytest

from qx.adopt.example import KERNELS as EXAMPLE_KERNELS
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Workspace
from qx.device.builds.builder import Entry
from qx.device.builds.units import make_unit
from qx.experiment.runner import open_runner
from qx.judge.timing.screen import Screen
from qx.propose.patches.candidates import routed_to
from support import PROJECT, share_builds

ROOT = Workspace.find(PROJECT)
MATRIX = [(name, variant) for name in ("gemm", "attention") for variant in ("joint_matrix", "pipelined")]
VARIANTS = [
    (name, variant)
    for name in ROOT.kernel_names()
    for variant in (("packed", "wide") if name in EXAMPLE_KERNELS else ROOT.kernel(name).contract.variants)
    if variant in ROOT.kernel(name).contract.variants and (name, variant) not in MATRIX
]


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    root = tmp_path_factory.mktemp("library")
    share_builds(root)
    shutil.copytree(PROJECT / "kernels", root / "kernels", ignore=shutil.ignore_patterns("routes"))
    shutil.copy(PROJECT / "qx.yaml", root)
    workspace = Workspace.find(root)
    with open_runner(workspace, "cpu", Progress()) as runner:
        wanted = [*VARIANTS, *MATRIX]
        units = [make_unit(workspace.kernel(name), Setting(variant=variant), "bf16") for name, variant in wanted]
        runner.judge.session.builder.build(units, progress=runner.judge.session.progress)
        yield runner.judge


@pytest.mark.parametrize(("name", "variant"), VARIANTS)
def test_a_variant_agrees_with_its_oracle(judge, name, variant):
    kernel = judge.workspace.kernel(name)
    setting = kernel.complete(Setting(variant=variant))
    guards = [case for case in kernel.contract.guard_cases("cpu") if case.dtype == "bf16"]
    cases = [case for case in guards if kernel.permits(setting, case, judge.device)]
    assert cases
    with Screen(judge, kernel) as screen:
        trial = screen.measure(setting, cases)
    assert trial.status == "ok", trial.detail


@pytest.mark.parametrize(("name", "variant"), MATRIX)
def test_the_matrix_variant_builds_for_intel_and_a_cpu_falls_back(judge, name, variant):
    kernel, setting = judge.workspace.kernel(name), Setting(variant=variant)
    assert isinstance(judge.session.builder.find(make_unit(kernel, setting, "bf16")), Entry)
    routing = judge.workspace.patched(routed_to(kernel, judge.device, setting)).kernel(name).routing(judge.device)
    assert {routing.setting_for(case).variant for case in kernel.contract.priority_cases("cpu")} == {"plain"}
