# SPDX-License-Identifier: MIT
from dataclasses import replace

import pytest

from adoptable import SOURCE, make_adopted
from qx.base.progress import Progress
from qx.contract.records.patch import Patch
from qx.contract.repository import RepositoryGate
from qx.device.sandbox import Finished
from qx.judge.gates.repository_gates import read_outcome, run_repository_gates
from support import git


@pytest.fixture
def workspace(tmp_path):
    return make_adopted(tmp_path / "repository")


def run_only(workspace, patch, *commands, **options):
    gates = [RepositoryGate(name=f"g{n}", run=[run], proof=["^PASS$"], **options) for n, run in enumerate(commands)]
    configured = replace(workspace, settings=workspace.settings.model_copy(update={"gates": gates}))
    return list(run_repository_gates(configured, patch, Progress()).values())


def test_a_suite_that_exits_0_without_a_gpu_has_not_run(workspace):
    before = git(workspace.root, "status", "--porcelain", "-uall")
    results = run_repository_gates(workspace, Patch(), Progress())

    statuses = {name: result.status for name, result in results.items()}
    assert statuses == {"build": "pass", "ctest": "not_run", "parity_script": "pass"}, results
    assert "no GPU device; skipping" in results["ctest"].detail
    assert git(workspace.root, "status", "--porcelain", "-uall") == before
    assert list((workspace.root / "build/scratch").iterdir()) == []


def test_a_failure_is_the_patchs_only_if_the_gate_passes_without_it(workspace):
    patch = workspace.patch_to({SOURCE: "// emptied\n"})
    blamed, later = run_only(workspace, patch, f"sh -c 'grep -q blend {SOURCE} && echo PASS'", "echo PASS")
    (broken,) = run_only(workspace, patch, "no-such-program")

    assert (blamed.status, later.status, broken.status) == ("fail", "not_run", "not_run")
    assert "without the patch too" in broken.detail
    assert "blend" in (workspace.root / SOURCE).read_text()


def test_a_gate_that_hangs_or_proves_nothing_has_not_passed(workspace):
    hung, silent, passed = run_only(workspace, Patch(), "sleep 60", "true", "echo PASS", timeout_s=1)
    assert (hung.status, silent.status, passed.status) == ("not_run", "not_run", "pass")
    assert "killed after" in hung.detail


@pytest.mark.parametrize(
    ("output", "status", "said"),
    [
        ("gemv ok\ngemm: skipped (no vendor library)\nPASS", "pass", "PASS"),
        ("gemv: UNSUPPORTED\nPASS", "not_run", "UNSUPPORTED"),
        ("gelu ok\nPASS", "pass", "never names gemv"),
    ],
)
def test_a_pass_must_not_have_skipped_the_patched_kernel(output, status, said):
    gate = RepositoryGate(name="suite", run=["suite"], proof=["^PASS$"])
    result = read_outcome(gate, "suite", Finished(0, output), ["gemv"])
    assert (result.status, said in result.detail) == (status, True)


def test_gates_that_pass_without_compiling_the_patched_file_have_not_run(workspace):
    (workspace.root / "kernels/blend").mkdir()
    (workspace.root / "kernels/blend/reference.py").write_text("")
    (workspace.root / "kernels/blend/kernel.yaml").write_text(
        "call: blend()\ndtypes: [f32]\ndims: {n: {}}\nbytes: n\nflops: n\npriority: [{shape: {n: 1}}]\ndefault: a\n"
        "arguments: {x: {role: in-out, shape: [n]}}\nvariants: {a: {source: ../norms/native/norms.sycl.cpp}}\n"
    )
    patch = workspace.patch_to({SOURCE: "int blend;\n"})
    build = "sh -c 'icpx -c {} && echo blend && echo PASS'".format
    (workspace.root / "other.cpp").write_text("int other;\n")
    (passed_over,), (built,) = (run_only(workspace, patch, build(path)) for path in ("other.cpp", SOURCE))

    assert (passed_over.status, built.status) == ("not_run", "pass")
    assert f"no gate compiles {SOURCE}" in passed_over.detail
