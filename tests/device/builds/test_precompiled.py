# SPDX-License-Identifier: MIT
import re

import pytest

from qx.base.progress import Progress
from qx.contract.workspace import Workspace
from qx.device.builds import precompiled
from qx.device.session import make_compiler

# Each line needs something that the compiler generates beside the source: kernel tables, ids, rounded ranges.
SOURCE = """#include <sycl/sycl.hpp>
constexpr sycl::specialization_id<int> chosen(3);
sycl::ext::oneapi::experimental::device_global<int> offset;
void call(sycl::queue& q, float* x, int n) {
  q.parallel_for(sycl::range<1>(n), [=](auto i) { x[i] = sycl::exp(x[i]) / offset; });
  q.submit([&](sycl::handler& h) {
    h.single_task<class Named>([=](sycl::kernel_handler k) { *x = k.get_specialization_constant<chosen>(); });
  });
}
"""
NOT_COPYABLE = """#include <sycl/sycl.hpp>
struct Owner { int value; Owner(const Owner& other) : value(other.value + 1) {} };
void call(sycl::queue& q, int* x, Owner owner) { q.single_task([=] { *x = owner.value; }); }
"""


@pytest.fixture
def compiler(planted, tmp_path):
    return make_compiler(Workspace.find(planted), tmp_path)


def build(compiler, source, *, precompile):
    arguments = [*compiler.flags(), "-shared", "-fPIC", "-fvisibility=hidden", "-ffunction-sections", "a.cpp"]
    return compiler.run({"a.cpp": source}, arguments, Progress(), precompile=precompile)


def test_a_library_is_the_same_with_precompiled_headers(compiler):
    quick, plain = (build(compiler, SOURCE, precompile=each) for each in (True, False))
    assert quick.precompiled and not plain.precompiled
    # The driver draws a prefix for the names of each compile's globals.
    quick_code, plain_code = (re.sub(rb"uid[0-9a-f]{16}", b"", each.binary) for each in (quick, plain))
    assert quick_code == plain_code


def test_captures_are_still_checked(compiler):
    compiled = build(compiler, NOT_COPYABLE, precompile=True)
    assert compiled.precompiled and "not device copyable" in compiled.output


@pytest.mark.parametrize(
    ("text", "flag", "suits"),
    [
        (b"#define BLOCK 16", "-DX=1", True),
        (b"#define SYCL_EXT_ONEAPI_MATRIX_VERSION 4", "-O2", False),
        (b"# undef NDEBUG", "-O2", False),
        (b"#define _GLIBCXX_ASSERTIONS", "-O2", False),
        (b"", "-include", False),
        (b"", "-isystem/opt/other", False),
    ],
)
def test_a_source_that_configures_the_headers_reads_them_itself(text, flag, suits):
    assert precompiled.suits({"a.cpp": text}, ["-shared", flag]) == suits
