# SPDX-License-Identifier: MIT
"""The C++ library."""

import shutil
import subprocess

import pytest

from qx.contract.kernels.formula import evaluate
from qx.device.toolchain import find_toolchain
from qx.export.conditions import to_cpp
from qx.export.sources import native_files
from support import qx, qx_json

CONSUMER = {
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
project(consumer C CXX)
find_package(qx_kernels REQUIRED)
find_package(second REQUIRED)
add_executable(consumer main.cpp print.c)
target_link_libraries(consumer PRIVATE qx::kernels qx::second)
""",
    "print.c": '#include <stdio.h>\nvoid print(double value) { printf("%g\\n", value); }\n',
    "main.cpp": """#include <cstdio>
#include <qx_kernels.hpp>
#include <second.hpp>
extern "C" void print(double);

template <class T>
void print_setting(sycl::queue& q, int rows, int dim) {
  T* data = sycl::malloc_shared<T>(300, q);
  auto* stamp = sycl::malloc_shared<std::int64_t>(dim, q);
  auto* work = sycl::malloc_shared<std::int32_t>(1, q);
  qx_kernels::delete_(q, data, data + 100, data + 200, stamp, work, rows, dim, 0);
  q.wait();
  print(*work);
}

int main() {
  sycl::queue q(sycl::cpu_selector_v, sycl::property::queue::in_order());
  float* data = sycl::aligned_alloc_shared<float>(128, 128, q);
  data[0] = 3, data[32] = 5;
  qx_kernels::shift(q, data, data + 32, data + 64, 1, 1);
  second::shift(q, data, data + 32, data + 96, 1, 1);
  q.wait();
  print(data[64]), print(data[96]);
  for (auto [rows, dim] : {std::pair{2, 4}, {3, 4}, {5, 6}, {4, 6}}) print_setting<float>(q, rows, dim);
  print_setting<sycl::ext::oneapi::bfloat16>(q, 5, 4);
  try {
    qx_kernels::shift(q, data, data + 32, data + 64, 0, 1);
  } catch (const std::invalid_argument& error) {
    std::puts(error.what());
  }
}
""",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.skipif(not shutil.which("cmake"), reason="cmake is not installed")
def test_a_cmake_project_with_c_sources_calls_two_exports_and_follows_their_routes(root, ops, second_export, tmp_path):
    exported = qx_json(root, "export", "--out", tmp_path / "first", "--device", "cpu")
    assert exported["kernels"]["delete"].endswith("borrowed from Another CPU")
    assert (exported["gated"], list(second_export["gated"])) == ({}, ["shift"])  # loading has gated the first
    prefixes = f"{(tmp_path / 'first').rename(tmp_path / 'moved here')};{second_export['folder']}"
    write(tmp_path, CONSUMER)
    # CMake's own trial builds would take longer than this one.
    compiler = [f"-DCMAKE_CXX_COMPILER={find_toolchain().compiler}", "-DCMAKE_CXX_COMPILER_WORKS=1"]
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefixes}", *compiler)
    run("cmake", "--build", tmp_path / "build")
    printed = run(tmp_path / "build/consumer", env={}).splitlines()
    assert printed == ["16", "17", "1", "7534", "2", "1", "2", "shift needs rows >= 1"]


def test_an_export_replaces_no_file_of_the_users(root, tmp_path):
    (header := tmp_path / "include/qx_kernels.hpp").parent.mkdir()
    header.write_text("// mine\n")
    assert "not a file of `qx export`" in qx(root, "export", "--out", tmp_path, status=2).stderr
    assert header.read_text() == "// mine\n"


def test_formulas_mean_the_same_in_cpp(tmp_path):
    formulas = [
        "(3 - n) // 4 + (3 - n) % 4 + n / 2",
        "ceil_div(n, k) * min(n, k, 5) - max(1, -n) ** 2",
        "1 < k <= n and not n in (9, 11) or n == 2",
        "(k if k in sizes else 0) + (n in one) + (n in (9))",
    ]
    known = {"k": 4, "sizes": (4, 8), "one": (10,)}
    prints = "".join(f'std::printf("%g\\n", {to_cpp(formula, known)});' for formula in formulas)
    main = f'#include <cstdio>\n#include "formula.hpp"\nint main() {{ for (long n : {{2, 9, 10}}) {{ {prints} }} }}'
    write(tmp_path, native_files("formula.hpp") | {"main.cpp": main})
    run("g++", "main.cpp", cwd=tmp_path)
    expected = [evaluate(formula, known | {"n": n}) for n in (2, 9, 10) for formula in formulas]
    assert list(map(float, run(tmp_path / "a.out").split())) == expected
