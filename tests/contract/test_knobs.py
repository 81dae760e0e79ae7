# SPDX-License-Identifier: MIT
"""Knobs that are macros, template arguments, launch arguments and flags."""

from dataclasses import replace

import pytest

from modelled_device import DEVICE
from qx.base.errors import BadInput
from qx.base.files import write_atomic
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Workspace
from qx.device.builds.units import make_unit, staged_files
from qx.experiment.knob_sites import lines_to_change
from qx.propose.patches.candidates import from_source, routed_to
from support import PLANTED_SOURCE, qx

CONTRACT = "kernels/scale/kernel.yaml"
SOURCE = """#include "sizes.hpp"
#define BLOCK 64
template <int kTile, class T>
void scale(sycl::queue& q, const T* x, T* out, long n, int lanes) {
  q.parallel_for(sycl::nd_range<1>(n, BLOCK), [=](auto) { out[0] = x[0] * kUnroll * WIDTH; });
}
void forward(sycl::queue& q, float* x, long n, int lanes) { scale<4>(q, x, x, n, lanes); }
"""
KNOBS = "{BLOCK: [32, 64], kTile: [4, 8], lanes: [16, 32]%s}"


def kernel_in(root, more_knobs="", more=""):
    (root / PLANTED_SOURCE).write_text(SOURCE)
    (root / "kernels/scale/variants/sizes.hpp").write_bytes(b"// \xa9 someone\nconstexpr int kUnroll = 2;\n")
    (root / CONTRACT).write_text(
        "call: scale<kTile>(q, x, out, n, lanes)\ndtypes: [f32]\ndims: {n: {}}\nbytes: n\nflops: n\n"
        "arguments: {x: {role: in, shape: [n]}, out: {role: out, shape: [n]}}\npriority: [{shape: {n: 64}}]\n"
        f"default: plain\n{more}variants:\n  plain:\n    source: variants/plain.cpp\n    knobs: {KNOBS % more_knobs}\n"
    )
    return Workspace.find(root).kernel("scale")


def unrouted_kernel_in(root):
    return kernel_in(root, ", kUnroll: [1, 2], WIDTH: [8, 16]", "routed: false\nbuild: {flags: [-DWIDTH=8]}\n")


def setting(**knobs):
    return Setting(variant="plain", knobs=knobs)


def test_a_macro_starts_from_the_source_and_an_argument_from_its_first_value(planted):
    kernel = kernel_in(planted)
    unit = make_unit(kernel, setting(BLOCK=32, kTile=8, lanes=32), "f32")

    assert kernel.complete(setting()).knobs == {"BLOCK": 64, "kTile": 4, "lanes": 16}
    assert "scale<8>(q, x, out, n, 32)" in unit.glue
    assert "#define BLOCK 32\n" in staged_files([unit])[unit.copy_path]


def test_only_launch_arguments_share_one_copy_of_the_source(planted):
    kernel = kernel_in(planted)
    today, launch, template = (
        make_unit(kernel, setting(**knobs), "f32") for knobs in ({}, {"lanes": 32}, {"kTile": 8})
    )
    assert today.namespace == launch.namespace != template.namespace
    assert today.symbol != launch.symbol


def test_a_route_cannot_set_a_headers_constant(planted):
    with pytest.raises(BadInput, match=r"knobs\.kUnroll: .*no such constant"):
        kernel_in(planted, ", kUnroll: [1, 2]")


def test_without_routes_a_win_edits_each_place_that_sets_a_value(planted):
    kernel = unrouted_kernel_in(planted)
    patch = routed_to(kernel, DEVICE, setting(BLOCK=32, kTile=8, kUnroll=1))

    assert patch.after[PLANTED_SOURCE] == SOURCE.replace("BLOCK 64", "BLOCK 32").replace("scale<4>", "scale<8>")
    assert patch.after["kernels/scale/variants/sizes.hpp"].endswith("kUnroll = 1;\n")
    assert kernel.workspace.patched(patch).kernel("scale").complete(setting()).knobs["kTile"] == 8
    assert lines_to_change(kernel.workspace, "scale", patch) == []


def test_a_value_that_is_set_elsewhere_makes_the_win_name_the_line(planted):
    kernel = unrouted_kernel_in(planted)
    (planted / "main.cpp").write_text("int main() {\n  const int width = 16;\n  forward(q, x, n, width);\n}\n")
    (planted / "CMakeLists.txt").write_text("project(p)\nadd_compile_definitions(WIDTH=8)\n")
    patch = routed_to(kernel, DEVICE, setting(lanes=32, WIDTH=16))
    lanes, width = lines_to_change(kernel.workspace, "scale", patch)

    assert patch.paths == [CONTRACT]
    assert lanes.endswith("Set it to 32 at main.cpp:2") and width.endswith("Set it to 16 at CMakeLists.txt:2")
    assert make_unit(kernel, setting(WIDTH=16), "f32").options.flags == ("-DWIDTH=16",)


def test_a_new_source_keeps_its_constants_as_knobs(planted):
    kernel = Workspace.find(planted).kernel("scale")
    constants = "constexpr int kRepeats = 3, kWide = 4, kMaxDim = 9, kGroup = 64;\nconstexpr int kUnused = 2;\n"
    body = "void scale(sycl::queue& q) { q.parallel_for(sycl::nd_range<1>(kMaxDim * kWide * kRepeats, kGroup), f); }\n"
    patch = from_source(kernel, DEVICE, "mine", constants + body)
    variant = kernel.workspace.patched(patch).kernel("scale").contract.variants["mine"]

    assert variant.knobs.keys() == {"kRepeats", "kWide", "kGroup"}
    assert set(variant.knobs["kRepeats"]) == {3, *kernel.contract.variants["plain"].knobs["kRepeats"]}
    assert (variant.knobs["kWide"], variant.constraints) == ([1, 2, 4, 8, 16], ["kGroup <= max_work_group"])


def test_other_shapes_take_the_place_of_the_priority_shapes_which_then_guard(planted):
    kernel = kernel_in(planted)
    contract = replace(kernel.workspace, timed_at={"scale": [kernel.shapes_with({"n": 9})]}).kernel("scale").contract

    assert [case.label for case in contract.priority_cases("cpu")] == ["f32 n=9"]
    assert [case.label for case in contract.guard_cases("cpu")] == ["f32 n=64"]
    for shape, message in (("m=1", "Use one of: n"), ("n=0", "not legal"), ("n", "no list of sizes")):
        assert message in qx(planted, "tune", "scale", "--shape", shape, status=2).stderr


def test_a_stray_byte_returns_to_its_source_and_leaves_a_record_utf8(planted):
    header = kernel_in(planted).workspace.read("kernels/scale/variants/sizes.hpp")
    for name in ("copy.hpp", "record.json"):
        write_atomic(planted / name, header)

    assert (planted / "copy.hpp").read_bytes().startswith(b"// \xa9 someone")
    assert (planted / "record.json").read_text() == header
