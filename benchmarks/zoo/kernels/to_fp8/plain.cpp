// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;

inline void to_fp8(sycl::queue& q, const float* x, std::uint8_t* out, i64 n) {
  q.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) {
    const float size = sycl::fmin(sycl::fabs(x[i]), 448.0f);
    const int exponent = sycl::ilogb(sycl::fmax(size, 0.015625f));
    const int steps = sycl::rint(sycl::ldexp(size, 3 - exponent));
    out[i] = (x[i] < 0 ? 128 : 0) | ((exponent + 6) * 8 + steps);
  });
}
