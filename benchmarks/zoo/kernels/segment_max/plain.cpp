// SPDX-License-Identifier: MIT
#include <cmath>
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;

inline void segment_max(sycl::queue& q, const float* x, const int* offsets, float* out, i64 n, i64 parts) {
  q.parallel_for(sycl::range<1>(parts), [=](sycl::id<1> part) {
    const int first = offsets[part], length = offsets[part + 1] - first;
    float peak = -INFINITY;
    for (int i = 0; i < length; ++i) peak = sycl::fmax(peak, x[first + i]);
    out[part] = peak;
  });
}
