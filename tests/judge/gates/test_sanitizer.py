# SPDX-License-Identifier: MIT
"""A read past the end that changes no result, which only the sanitizer can see."""

import pytest

from qx.base.progress import Progress
from qx.contract.workspace import Workspace
from qx.experiment.runner import open_runner
from support import PLANTED_SOURCE

FURTHER = """#include <sycl/sycl.hpp>
extern "C" SYCL_EXTERNAL float peek(const void* at) { return *static_cast<const short*>(at); }
"""
READS = {
    "nothing": "x[i]",
    "a bf16": "x[i + 1]",
    "a vector of bf16": "reinterpret_cast<const sycl::vec<T, 2>*>(x + i / 2 * 2)->template convert<float>()[1]",
    "in a further source": "peek(x + i + 1)",
}


@pytest.mark.parametrize("read", READS)
def test_a_stray_read_is_found_wherever_it_is_made(planted, read):
    contract, source = planted / "kernels/scale/kernel.yaml", planted / PLANTED_SOURCE
    build = "build: {sources: {kernels/scale/peek.cpp: []}}\n" * ("peek" in READS[read])
    contract.write_text(contract.read_text().replace("[f32]", "[bf16]") + build)
    (planted / "kernels/scale/peek.cpp").write_text(FURTHER)
    stray = f"      if (static_cast<float>({READS[read]}) == 1e30f) return;\n      out[i] ="
    text = source.read_text().replace("      out[i] =", stray).replace("kRepeats = 16", "kRepeats = 1")
    source.write_text(text.replace("constexpr", 'extern "C" SYCL_EXTERNAL float peek(const void*);\nconstexpr'))
    with open_runner(Workspace.find(planted), "cpu", Progress()) as runner:
        evaluation = runner.judge.evaluation("scale", runner.judge.workspace.patch_to({}), seed=1)
        assert evaluation.admit(everything=True) is None
        result = evaluation.sanitize()
    if read == "nothing":
        assert result.status == "pass" and result.cases > 20
    else:
        assert result.status == "fail" and "out-of-bounds" in result.detail
