// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;

inline void coin_flips(sycl::queue& q, const std::uint32_t* keys, bool* heads, std::uint64_t seed, i64 n) {
  const i64 shift = seed % 251;
  q.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) { heads[i] = (keys[i] + shift) % 251 % 2; });
}
