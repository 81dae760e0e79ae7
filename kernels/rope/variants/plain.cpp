// SPDX-License-Identifier: MIT
// One work-item per pair of elements.
#include <cstdint>
#include <sycl/sycl.hpp>

template <class T>
void rope(sycl::queue& q, const T* x, const float* cos, const float* sin, T* out, std::int64_t tokens,
          std::int64_t heads, std::int64_t head_dim) {
  const std::int64_t half = head_dim / 2;
  q.parallel_for(sycl::range<1>(tokens * heads * half), [=](sycl::id<1> pair) {
    const std::int64_t head = pair[0] / half, column = pair[0] % half;
    const std::int64_t at = head * head_dim + column, angle = head / heads * half + column;
    const float first = x[at], second = x[at + half];
    out[at] = static_cast<T>(first * cos[angle] - second * sin[angle]);
    out[at + half] = static_cast<T>(second * cos[angle] + first * sin[angle]);
  });
}
