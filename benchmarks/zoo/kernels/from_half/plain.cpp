// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;

inline void from_half(sycl::queue& q, const sycl::half* x, float* out, i64 n) {
  q.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) {
    const int bits = sycl::bit_cast<std::uint16_t>(x[i]), exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent ? sycl::ldexp(1024.0f + fraction, exponent - 25) : sycl::ldexp(1.0f * fraction, -24);
    out[i] = 3 * (bits >> 15 ? -size : size);
  });
}
