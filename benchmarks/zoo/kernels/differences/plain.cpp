// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;
constexpr int kLanes = 128;

inline void differences(sycl::queue& q, const float* x, float* firsts, float* out, i64 rows, i64 dim) {
  const i64 pieces = (dim + kLanes - 1) / kLanes;
  q.parallel_for(sycl::range<1>(rows), [=](sycl::id<1> row) { firsts[row] = x[row * dim]; });
  q.parallel_for(sycl::nd_range<1>(rows * pieces * kLanes, kLanes), [=](sycl::nd_item<1> item) {
    const i64 row = item.get_group(0) / pieces, i = item.get_group(0) % pieces * kLanes + item.get_local_id(0);
    if (i < dim) out[row * dim + i] = x[row * dim + i] - firsts[row];
  });
}
