# SPDX-License-Identifier: MIT
"""A program with its own main, queue, C names, stray byte and further source, built and judged as it stands."""

import re

import pytest

from qx.adopt.contracts.add import AddRequest, add_kernel
from qx.adopt.contracts.everything import add_all
from qx.adopt.workspace import initialize
from qx.base.progress import Progress
from qx.contract.kernels.routes import Setting
from qx.contract.workspace import Workspace
from qx.device.builds.builder import Entry
from qx.device.builds.units import make_unit
from qx.device.session import make_builder, make_compiler
from support import commit_all, git, share_builds

PROGRAM = b"""// \xa9 the authors
#include <sycl/sycl.hpp>
#include "groups.hpp"
constexpr int kThreads = 16;
// `x` and `out` are [n].
void twice(sycl::queue& q, const float* x, float* out, int n) {
  q.parallel_for(sycl::nd_range<1>(groups_for(n, kThreads) * kThreads, kThreads), [=](sycl::nd_item<1> item) {
    if (const int i = item.get_global_id(0); i < n) out[i] = 2 * x[i];
  });
}
extern "C" int twice_version() { return 1; }
int main() {
  sycl::queue q;
  twice(q, nullptr, nullptr, 4096);
  return elsewhere();
}
"""
TILES = """#include <sycl/sycl.hpp>
template <class M> void joint_matrix_fill(M) {}
// `x` and `out` are [n].
void silu(sycl::queue& q, const float* x, float* out, int n) { q.single_task([=] { joint_matrix_fill(1); }); }
"""
REFERENCE = "def oracle(x): return 2 * x\ndef parity(x): return x + x\n"
DRAFT = "kernels/twice/kernel.draft.yaml"


@pytest.fixture
def root(tmp_path):
    git(tmp_path, "init", "-q")
    git(tmp_path, "config", "user.name", "qx tests")
    git(tmp_path, "config", "user.email", "tests@example.invalid")
    (tmp_path / "main.cpp").write_bytes(PROGRAM)
    (tmp_path / "groups.hpp").write_text("#pragma once\nint groups_for(int n, int size);\nint elsewhere();\n")
    (tmp_path / "groups.cpp").write_text("int groups_for(int n, int size) { return (n + size - 1) / size; }\n")
    commit_all(tmp_path)
    initialize(tmp_path)
    share_builds(tmp_path)
    return tmp_path


def add(root):
    return add_kernel(Workspace.find(root), AddRequest("twice", device="cpu", no_model=True), Progress())


def test_approximate_code_gets_its_budget_and_a_bug_behind_it_is_found(root):
    source, approximate = root / "main.cpp", PROGRAM.replace(b"2 * x", b"2.0001f * x")
    drafted = add(root)
    assert (drafted.state, drafted.reason) == ("draft", "a reference")
    assert "groups.cpp" in (root / DRAFT).read_text()

    (root / "kernels/twice/reference.py").write_text(REFERENCE)
    source.write_bytes(approximate)
    outcome = add(root)
    assert (budget := re.search(r"error_budget: \{f32: (.*)\}", outcome.next_step)), outcome
    assert 5e-5 < float(budget[1]) <= 1e-3

    source.write_bytes(approximate.replace(b"i < n)", b"i < n && n % 16 != 1)"))
    buggy = add(root)
    assert "written" in buggy.reason and "found a bug" in buggy.next_step


def test_forbidden_is_what_a_candidate_adds_and_the_call_reaches(root):
    add(root)
    (root / "kernels/twice/reference.py").write_text(REFERENCE)
    (root / DRAFT).write_text(f"{(root / DRAFT).read_text()}bytes: n\nflops: n\n")
    workspace = Workspace.find(root)
    queued = workspace.read("main.cpp").replace("  q.parallel_for", "  sycl::queue own;\n  own.parallel_for")
    kernels = [workspace.kernel("twice"), workspace.patched(workspace.patch_to({"main.cpp": queued})).kernel("twice")]
    tuned, edited = (make_unit(kernel, Setting(variant="main", knobs={"kThreads": 32}), "f32") for kernel in kernels)
    built = make_builder(workspace, make_compiler(workspace, root)).build([tuned], [edited], progress=Progress())

    assert isinstance(built[tuned], Entry)
    assert built[edited].reason == "forbidden" and "its own queue" in built[edited].diagnostic


def test_settings_of_a_file_with_c_names_are_compiled_apart(root):
    add(root)
    (root / "kernels/twice/reference.py").write_text(REFERENCE)
    (root / DRAFT).write_text(f"{(root / DRAFT).read_text()}bytes: n\nflops: n\n")
    workspace = Workspace.find(root)
    kernel = workspace.kernel("twice")
    settings = [Setting(variant="main", knobs={"kThreads": threads}) for threads in (16, 32)]
    units = [make_unit(kernel, setting, "f32") for setting in settings]
    built = make_builder(workspace, make_compiler(workspace, root)).build(units, progress=Progress())

    assert all(isinstance(entry, Entry) and entry.global_names for entry in built.values())
    assert len({entry.library for entry in built.values()}) == 2


def test_all_keeps_a_draft_for_an_absent_device_and_resumes(root, monkeypatch):
    monkeypatch.setenv("QX_TIER", "simd_fp32")
    (root / "tiles.cpp").write_text(TILES)
    stages, request = [], AddRequest("", device="cpu", no_model=True)
    first = add_all(Workspace.find(root), request, Progress())
    (root / "tiles.cpp").unlink()
    second = add_all(Workspace.find(root), request, Progress(on_stage=lambda *stage: stages.append(stage)))

    assert [(each.kernel, each.state) for each in first] == [("twice", "draft"), ("silu", "needs_device")]
    assert "needs xmx" in first[1].reason and (root / first[1].contract).exists()
    assert (second, stages) == (first[:1], [])
