# SPDX-License-Identifier: MIT
"""What Intel's GPU compiler makes of kernels, ahead of time."""

import re
import shutil
from pathlib import Path

import pytest

from qx.contract.workspace import Workspace
from qx.device.inspection.facts import TOLERATED_SPILL_BYTES
from qx.propose.models import prompts
from support import PLANTED_SOURCE, PROJECT, commit_all, git, qx, qx_json, share_builds

TARGETS = ["intel_gpu_bmg_g21", "intel_gpu_pvc"]
MATRIX_VARIANTS = {"joint_matrix", "pipelined"}
LIBRARY = Workspace.find(PROJECT)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    root = tmp_path_factory.mktemp("library")
    shutil.copytree(PROJECT / "kernels", root / "kernels")
    shutil.copy(PROJECT / "qx.yaml", root)
    git(root, "init", "-q")
    share_builds(root)
    return root


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", LIBRARY.kernel_names())
def test_no_variant_of_the_library_spills(library, name, target):
    kernels, variants = (
        qx_json(library, "inspect", name, "--all", "--target", target)["kernels"],
        LIBRARY.kernel(name).contract.variants,
    )
    assert {each["variant"] for each in kernels} == {
        key for key in variants if "is_cpu" not in variants[key].constraints
    }
    assert not [each for each in kernels if each["spill_bytes"] > TOLERATED_SPILL_BYTES]
    assert {each["variant"] for each in kernels if each["matrix_engine"]} == variants.keys() & MATRIX_VARIANTS


@pytest.mark.parametrize("target", TARGETS)
def test_a_kernel_written_to_spill_is_reported(planted, spilling, target):
    [kernel] = qx_json(planted, "inspect", "scale", "--source", spilling, "--target", target)["kernels"]
    assert (kernel["variant"], kernel["dtype"], kernel["registers"], kernel["simd"]) == ("spilling", "f32", 128, 32)
    assert kernel["spill_bytes"] > 1000 and not kernel["matrix_engine"]


def test_a_source_that_does_not_build_is_status_1(planted, spilling):
    spilling.write_text(spilling.read_text().replace("+ total", "+ totl"))
    assert "totl" in qx(planted, "inspect", "scale", "--source", spilling, "--target", "b60", status=1).stdout


def test_an_edit_is_told_that_it_spills_on_a_target_before_it_is_timed(planted, spilling):
    (planted / "qx.yaml").write_text("schema: 1\ntargets: [cpu, Arc Pro B60]\n")
    commit_all(planted)
    (planted / PLANTED_SOURCE).write_text(spilling.read_text())
    (planted.parent / "edit.diff").write_text(git(planted, "diff"))
    git(planted, "checkout", PLANTED_SOURCE)
    result = qx(planted, "try", "scale", "--patch", planted.parent / "edit.diff", "--json")
    told = re.search(r"On intel_gpu_bmg_g21, scale plain .* spills \d+ bytes of registers, up from 0", result.stderr)
    assert told and told.start() < result.stderr.index("timing") and told[0] in result.stdout


@pytest.mark.parametrize("target", TARGETS)
def test_the_guides_code_gets_large_registers_and_the_matrix_engine(planted, tmp_path, target):
    guide = Path(prompts.__file__).with_name("sycl_intel-gpu.md").read_text()
    (tmp_path / "guide.cpp").write_text(
        "#include <sycl/sycl.hpp>\n"
        + "".join(re.findall(r"```cpp\n(.*?)```", guide, re.DOTALL))
        + "template <class T> void scale(sycl::queue& q, const T* x, const T*, T* out, auto...) {\n"
        + "  add_blocks(q, x, out, 1024);\n  q.parallel_for(sycl::nd_range<2>({1, 16}, {1, 16}), TileProduct{});\n}\n"
    )
    found = qx_json(planted, "inspect", "scale", "--source", tmp_path / "guide.cpp", "--target", target)["kernels"]
    facts = sorted((each["registers"], each["matrix_engine"], each["spill_bytes"]) for each in found)
    assert facts == [(128, False, 0), (256, True, 0)]
