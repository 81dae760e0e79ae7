# SPDX-License-Identifier: MIT
"""These tests need Intel's GPU compiler and driver, but no card. `make test-intel` fetches those and runs them."""

import shutil
import subprocess

import pytest

# Each of 96 sums depends on the last row's, so all stay live: 192 registers at 32 lanes.
SPILLING = """#include <sycl/sycl.hpp>
constexpr int kRepeats = 16;
template <class T>
void scale(sycl::queue& q, const T* x, const T* weight, T* out, std::int64_t rows, std::int64_t dim, float factor) {
  q.parallel_for(sycl::nd_range<1>((rows * dim + 31) / 32 * 32, 32), [=](sycl::nd_item<1> item)
                 [[sycl::reqd_sub_group_size(32)]] {
    const std::int64_t i = item.get_global_id(0);
    if (i >= rows * dim) return;
    float sums[96] = {}, total = 0;
    for (std::int64_t row = 0; row < (factor == 77 ? rows : 0); ++row) {
#pragma unroll
      for (int j = 0; j < 96; ++j) sums[j] = sums[j] * x[row + i] + sums[(j + 1) % 96] + j;
    }
#pragma unroll
    for (int j = 0; j < 96; ++j) total += sums[j];
    out[i] = x[i] * weight[i % dim] * factor + total;
  });
}
"""


@pytest.fixture(scope="session", autouse=True)
def intel_software():
    assert shutil.which("as-part"), "Run `make test-intel`, or put the bin of tools/intel_offline.sh on PATH."


@pytest.fixture
def pose_as(monkeypatch):
    """Gives this process, and those that it starts, the environment in which the driver poses as a part."""

    def pose(part):
        listed = subprocess.run(["as-part", part, "env", "-0"], capture_output=True, text=True, check=True).stdout
        for line in filter(None, listed.split("\0")):
            monkeypatch.setenv(*line.split("=", 1))

    return pose


@pytest.fixture
def spilling(planted):
    """A file beside the workspace, with a correct but spilling form of its kernel."""
    path = planted.parent / "spilling.cpp"
    path.write_text(SPILLING)
    return path
