// SPDX-License-Identifier: MIT
#include <cmath>
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;

inline void masked_softmax(sycl::queue& q, const float* x, float* out, i64 rows, i64 dim) {
  q.parallel_for(sycl::range<1>(rows), [=](sycl::id<1> row) {
    const auto score = [&](i64 i) { return x[row * dim + i]; };
    float peak = -INFINITY, sum = 0;
    for (i64 i = 0; i < dim; ++i) peak = sycl::fmax(peak, score(i));
    for (i64 i = 0; i < dim; ++i) sum += sycl::exp(score(i) - peak);
    for (i64 i = 0; i < dim; ++i) out[row * dim + i] = peak == -INFINITY ? 0 : sycl::exp(score(i) - peak) / sum;
  });
}
