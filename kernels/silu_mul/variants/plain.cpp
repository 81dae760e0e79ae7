// SPDX-License-Identifier: MIT
// One work-item per element.
#include <cstdint>
#include <sycl/sycl.hpp>

template <class T>
void silu_mul(sycl::queue& q, const T* gate, const T* up, T* out, std::int64_t rows, std::int64_t dim) {
  q.parallel_for(sycl::range<1>(rows * dim), [=](sycl::id<1> i) {
    const float value = gate[i];
    out[i] = static_cast<T>(value / (1.0f + sycl::exp(-value)) * static_cast<float>(up[i]));
  });
}
