// SPDX-License-Identifier: MIT
// One work-item per element.
#include <cstdint>
#include <sycl/sycl.hpp>

template <class T>
void gelu(sycl::queue& q, const T* x, T* out, std::int64_t rows, std::int64_t dim) {
  q.parallel_for(sycl::range<1>(rows * dim), [=](sycl::id<1> i) {
    const float value = x[i];
    out[i] = static_cast<T>(0.5f * value * (1.0f + sycl::erf(value * 0.70710678f)));
  });
}
