# SPDX-License-Identifier: MIT
"""What a draft takes from a function's signature, its body, its comments and its callers. Nothing is compiled."""

import json

import pytest

from adoptable import SOURCE, make_adopted, subject_in
from qx.adopt.builds.settings import RepositoryBuild
from qx.adopt.contracts.blanks import blank_draft, probe_draft
from qx.adopt.functions.finding import Finder
from qx.base.progress import Progress

HEADER = """#pragma once
namespace lib { typedef sycl::queue* stream_t; }
#define LANES BUILD_LANES
#define COPY_BLOCK 128
enum class Type { kF32, kF16 };
enum class Curve { flat, steep = 4 };
"""
LAUNCH = "q.parallel_for(sycl::range<1>(n), [=](auto i) { out[i] = x[i]; });"


@pytest.fixture
def workspace(tmp_path):
    workspace = make_adopted(tmp_path / "repository")
    (workspace.root / "include/lib.hpp").write_text(HEADER)
    return workspace


def draft_of(workspace, source, name="op", function=None):
    (workspace.root / "op.cpp").write_text(f'#include "lib.hpp"\n{source}')
    subject = subject_in(workspace, name, function=function)
    probe_draft(subject).contract()
    return blank_draft(subject)


@pytest.mark.parametrize(
    ("source", "function", "call"),
    [
        (
            "static void op_sycl(const float* x, float* out, int n, const lib::stream_t& s) {}",
            None,
            "op_sycl(x, out, n, &q)",
        ),
        (
            f"namespace a {{ class Op {{ public: Op(sycl::queue& q) : q(q) {{}}\n"
            f"void run(const float* x, float* out, int n) {{ {LAUNCH} }}\nsycl::queue& q; }}; }}",
            "Op::run",
            "a::Op(q).run(x, out, n)",
        ),
        (
            "template <class E> struct Op { void operator()(sycl::queue& q, const E* x, E* out, int n) const {} };",
            None,
            "Op<T>()(q, x, out, n)",
        ),
        (
            "template <int kWidth, class E, class Index> void op(sycl::queue& q, const Index* at, E* out) {}",
            None,
            "op<kWidth, T, std::int32_t>(q, at, out)",
        ),
        (
            "void op(sycl::queue& q, const void* x, void* out, int n, Type in_type, Type out_type, Curve curve) {}",
            None,
            "op(q, x, out, n, dtype, Type::kF32, static_cast<Curve>(curve))",
        ),
        (
            f"void op(sycl::queue& q, float* x, float* out, int n, long x_stride) {{ {LAUNCH} }}",
            None,
            "op(q, (float*)x, out, n, TODO)",
        ),
    ],
)
def test_the_call_follows_the_signature(workspace, source, function, call):
    assert draft_of(workspace, source, function=function).fields["call"] == call


def test_a_pointer_that_could_follow_either_dtype_stays_a_blank_with_a_question(workspace):
    draft = draft_of(workspace, "void op(sycl::queue& q, const void* x, void* out, int n, Type a, Type b) {}")
    assert "x: {role: in, dtype: TODO, shape: [TODO]}  # Which element type has it" in draft.text


def test_shapes_limits_and_sizes_come_from_comments_and_callers(workspace):
    (workspace.root / "tests/check.cpp").write_text(
        """void check(sycl::queue& q, int tokens, int width) {
          float* wide = sycl::malloc_device<float>(tokens * 2 * width, q);
          float* sums = (float*)sycl::malloc_device(tokens * sizeof(float), q);
          op(q, wide, gain, sums, tokens, width, 2, 0.5f);
        }
        int main() { check(q, 48, 96); }"""
    )
    source = """// Sums the halves. `gain` is [d], and d <= 512.
    void op(sycl::queue& q, const float* x, const float* gain, float* total, int rows, int d, int how, float share) {
      switch (how) { case 0: break; case 2: break; }
      q.parallel_for(sycl::range<1>(rows), [=](auto i) { total[i] = x[i] * gain[i]; });
    }"""
    fields = draft_of(workspace, source).fields

    assert fields["arguments"] == {
        "x": {"role": "in", "shape": ["rows", "2 * d"]},
        "gain": {"role": "in", "shape": ["d"]},
        "total": {"role": "out", "shape": ["rows"]},
        "share": {"role": "scalar", "range": [0.25, 0.5]},
    }
    assert fields["dims"] == {"rows": {"min": 1}, "d": {"min": 1, "max": 512}, "how": {"values": [0, 2]}}
    assert fields["priority"] == [{"shape": {"rows": 48, "d": 96, "how": 0}}]


def test_knobs_are_found_in_macros_flags_members_templates_and_launch_arguments(workspace):
    (workspace.root / "Makefile").write_text("FLAGS = -DBUILD_LANES=16 -O3\nifeq ($(DEBUG),1)\nFLAGS += -O1\nendif\n")
    source = """struct Sizes { static constexpr int GroupItems = 64; };
    template <int kUnroll> void op(sycl::queue& q, const float* x, float* out, int n, int block_size) {
      assert(block_size % 64 == 0);
      q.parallel_for(sycl::nd_range<1>(n, block_size), [=](auto i) [[sycl::reqd_sub_group_size(LANES)]] {});
      sycl::range<1> local(COPY_BLOCK), other(Sizes::GroupItems);
      q.parallel_for(sycl::nd_range<2>(n, {local, other}), [=](auto i) {});
    }
    int main() { const int block = 256; op<4>(q, x, out, n, block); }"""
    fields = draft_of(workspace, source).fields
    knobs = fields["variants"]["op"]["knobs"]

    assert knobs.keys() == {"GroupItems", "COPY_BLOCK", "BUILD_LANES", "kUnroll", "block_size"}
    assert (knobs["block_size"], knobs["kUnroll"][0], knobs["BUILD_LANES"]) == (
        [256, 64, 128, 512, 1024],
        4,
        [16, 8, 32],
    )
    assert (fields["build"]["flags"], fields["build"]["shipped_flags"]) == (["-DBUILD_LANES=16"], ["-O3"])


def test_a_compilation_database_gives_all_that_bears_on_the_code(workspace, tmp_path):
    root, folder = workspace.root, workspace.root / "build/device"
    folder.mkdir(parents=True)
    (folder / "flags.rsp").write_text("-std=c++17 -DWIDE=1 -include ../../include/lib.hpp")
    common = f"icpx -fsycl @flags.rsp -I{root}/include -I ../../kernels -isystem {tmp_path} -Wall -g -o x.o -c x.cpp"
    endings = ["-O0", "-O3 -fsycl-targets=nvptx64-nvidia-cuda", "-O3 -ffast-math -fiopenmp -Xs -large-grf"]
    entries = [{"directory": str(folder), "file": f"{root}/{SOURCE}", "command": f"{common} {end}"} for end in endings]
    (folder / "compile_commands.json").write_text(json.dumps(entries))
    subject = subject_in(workspace, "rms_norm")
    build = subject.fields["build"]

    assert build["include"] == ["include", "kernels", str(tmp_path)]
    assert build["flags"] == ["-std=c++17", "-DWIDE=1", "-include", "include/lib.hpp"]
    assert build["shipped_flags"] == ["-O3", "-ffast-math"]
    assert subject.comments[1].endswith("suits the target best. Left out: -fiopenmp -Xs -large-grf.")


def test_the_entry_points_are_the_launchers_that_other_code_calls(workspace):
    finder = Finder(workspace, RepositoryBuild(workspace, Progress()).files)
    assert [each.function.name for each in finder.entry_points()] == ["rms_norm_sycl", "blend"]
