# SPDX-License-Identifier: MIT
"""One workspace serves both ways out, so that its library compiles once."""

import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from qx.base.errors import NeedsPerson
from qx.contract.formula import evaluate
from qx.contract.workspace import Workspace
from qx.device.toolchain import find_toolchain
from qx.export.conditions import to_cpp
from qx.export.runtime import require_same_runtime
from qx.export.signature import Signature
from qx.torch import load
from support import PROJECT, make_planted, qx_json

# `mark` tells which setting ran: it adds its knob to x, and writes where x lies.
MARK = {
    "kernel.yaml": """
summary: "Marks x.\\nint broken; \\\\"
call: mark<T>(q, x, address, work, rows * dim)
dtypes: [f32, bf16]
dims: {rows: {min: 1}, dim: {multiple_of: 2}}
arguments:
  x: {role: in-out, shape: [rows, dim]}
  address: {role: out, dtype: i64, shape: [dim // 2]}
  work: {role: scratch, shape: [rows, dim]}
priority: [{shape: {rows: 2, dim: 2}}]
bytes: rows * dim
flops: rows * dim
default: plain
variants:
  plain: {source: plain.cpp, knobs: {kMark: [1, 2, 4]}, constraints: [dim % kMark == 0]}
""",
    "plain.cpp": """#include <sycl/sycl.hpp>
constexpr int kMark = 1;
template <class T>
void mark(sycl::queue& q, T* x, std::int64_t* address, T* work, std::int64_t size) {
  q.parallel_for(sycl::range<1>(size), [=](sycl::id<1> i) { work[i] = static_cast<float>(x[i]) + kMark; });
  q.parallel_for(sycl::range<1>(size), [=](sycl::id<1> i) { x[i] = work[i]; });
  q.single_task([=] { address[0] = reinterpret_cast<std::int64_t>(x); });
}
""",
    "reference.py": "",
    "routes/another-cpu.yaml": """
device: Another CPU
class: cpu
rules:
  - {dtypes: [f32], shape: {rows: {min: 3, max: 5}}, variant: plain, knobs: {kMark: 4}}
  - {shape: {rows: {min: 5}}, variant: plain, knobs: {kMark: 2}}
""",
}
CONSUMER = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
project(consumer CXX)
find_package(qx_kernels REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE qx::kernels)
""",
    "main.cpp": """#include <cstdio>
#include <qx_kernels.hpp>
int main() {
  sycl::queue q(sycl::cpu_selector_v, sycl::property::queue::in_order());
  float* data = sycl::malloc_shared<float>(3, q);
  data[0] = 3, data[1] = 5;
  qx_kernels::scale(q, data, data + 1, data + 2, 1, 1, 2.f);
  q.wait();
  std::printf("%g\\n", data[2]);
  try {
    qx_kernels::scale(q, data, data + 1, data + 2, 0, 1, 2.f);
  } catch (const std::invalid_argument& error) {
    std::puts(error.what());
  }
}
""",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = make_planted(tmp_path_factory.mktemp("export") / "planted")
    write(root / "kernels/mark", MARK)
    return root


@pytest.fixture(scope="module")
def ops(root):
    return load(root, namespace="qx_test")


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_a_cmake_project_calls_the_export_from_another_folder(root, tmp_path):
    exported = qx_json(root, "export", "--out", tmp_path / "first", "--device", "cpu")
    assert exported["kernels"]["mark"].endswith("borrowed from Another CPU")
    prefix = (tmp_path / "first").rename(tmp_path / "moved here")
    write(tmp_path, CONSUMER)
    # CMake's own trial builds would take longer than this one.
    compiler = [f"-DCMAKE_CXX_COMPILER={find_toolchain().compiler}", "-DCMAKE_CXX_COMPILER_WORKS=1"]
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}", *compiler)
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/consumer", env={}).splitlines() == ["30", "scale needs rows >= 1"]


@pytest.mark.parametrize(
    ("dtype", "rows", "dim", "mark"),
    [
        (torch.float32, 2, 4, 1),
        (torch.float32, 3, 4, 4),
        (torch.float32, 5, 6, 2),
        (torch.float32, 4, 6, 1),
        (torch.bfloat16, 5, 4, 2),
    ],
)
def test_an_operator_follows_the_route_on_the_tensors_own_memory(ops, dtype, rows, dim, mark):
    x = torch.zeros(rows, dim, dtype=dtype)
    address = ops.mark(x)
    assert x.unique().tolist() == [mark]
    assert (address.shape, address[0]) == ((dim // 2,), x.data_ptr())


def test_operators_compile_into_one_graph_for_any_size(ops):
    def model(x, weight):
        y = ops.scale(x.T, weight, 2.0)
        ops.mark(y)
        return y * 3

    compiled = torch.compile(model, fullgraph=True)
    for rows, mark in ((2, 1), (7, 2), (9, 2)):
        x, weight = torch.randn(6, rows, generator=torch.Generator().manual_seed(rows)), torch.arange(6.0)
        torch.testing.assert_close(compiled(x, weight), (x.T * weight * 2 + mark) * 3)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda ops: ops.scale(torch.ones(2, 3), torch.ones(4), 1.0), r"weight to have the shape \[3\]"),
        (lambda ops: ops.scale(torch.ones(3), torch.ones(3), 1.0), r"must be \[rows, dim\]"),
        (lambda ops: ops.scale(torch.ones(2, 3).double(), torch.ones(3), 1.0), r"takes \(f32, f32\)"),
        (lambda ops: ops.mark(torch.ones(2, 3)), "mark needs dim % 2 == 0"),
        (lambda ops: ops.mark(torch.ones(2, 4).T), "must be contiguous"),
    ],
)
def test_a_call_outside_the_contract_says_why(ops, call, words):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=words):
        call(ops)


def test_a_switch_is_passed_and_decides_which_axis_tells_a_size():
    signature = Signature(Workspace.find(PROJECT).kernel("gemm").contract)
    assert signature.passed == ["trans_a", "trans_b", "activation"]
    dims = signature.dimensions([(5, 3), (5, 7), (3, 7), (7,)], [1, 0, 2])
    assert (dims["m"], dims["n"], dims["k"]) == (3, 7, 5)


def test_a_torch_of_another_sycl_runtime_is_refused():
    toolchain = find_toolchain()
    ours = (toolchain.libraries / "libsycl.so").resolve()
    require_same_runtime(toolchain, [ours], "20990101")
    for loaded, version in (([Path("/elsewhere/libsycl.so.99.0.0")], "20990101"), ([ours], "20240101")):
        with pytest.raises(NeedsPerson, match=r"built for another SYCL runtime.*set `compiler` in qx\.yaml"):
            require_same_runtime(toolchain, loaded, version)


def test_formulas_mean_the_same_in_cpp(tmp_path):
    formulas = [
        "(3 - n) // 4 + (3 - n) % 4 + n / 2",
        "ceil_div(n, k) * min(n, k, 5) - max(1, -n) ** 2",
        "1 < k <= n and not n in (9, 11) or n == 2",
        "(k if k in sizes else 0) + (n in one)",
    ]
    known = {"k": 4, "sizes": (4, 8), "one": (10,)}
    template = (PROJECT / "harness/qx/export/templates/library.cpp.jinja").read_text()
    helpers = template[template.index("namespace formula") : template.index("// namespace formula")]
    prints = "".join(f'std::printf("%g\\n", {to_cpp(formula, known)});' for formula in formulas)
    headers = "#include <algorithm>\n#include <cmath>\n#include <cstdio>\n"
    write(tmp_path, {"main.cpp": f"{headers}{helpers}\nint main() {{ for (long n : {{2, 9, 10}}) {{ {prints} }} }}"})
    run("g++", "main.cpp", cwd=tmp_path)
    expected = [evaluate(formula, known | {"n": n}) for n in (2, 9, 10) for formula in formulas]
    assert list(map(float, run(tmp_path / "a.out").split())) == expected
