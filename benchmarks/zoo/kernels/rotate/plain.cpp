// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;

inline void rotate(sycl::queue& q, const float* x, float* out, float angle, i64 rows, i64 dim) {
  const float cosine = sycl::cos(angle), sine = sycl::sin(angle);
  const i64 half = dim / 2;
  q.parallel_for(sycl::range<1>(rows * half), [=](sycl::id<1> pair) {
    const i64 i = pair[0] / half * 2 * half + pair[0] % half;
    const float first = x[i], second = x[i + half];
    out[i] = first * cosine - second * sine;
    out[i + half] = second * cosine + first * sine;
  });
}
