// SPDX-License-Identifier: MIT
// One work-group per element of y.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kWorkGroup = 32;

template <class T>
void gate_up(sycl::queue& q, const T* x, const T* gate, const T* up, T* y, std::int64_t m, std::int64_t n,
             std::int64_t k) {
  q.parallel_for(sycl::nd_range<1>(m * n * kWorkGroup, kWorkGroup), [=](sycl::nd_item<1> item) {
    const std::int64_t at = item.get_group(0), row = at / n, column = at % n, lane = item.get_local_id(0);
    float gated = 0.0f, factor = 0.0f;
    for (std::int64_t i = lane; i < k; i += kWorkGroup) {
      const float input = x[row * k + i];
      gated += input * static_cast<float>(gate[column * k + i]);
      factor += input * static_cast<float>(up[column * k + i]);
    }
    gated = sycl::reduce_over_group(item.get_group(), gated, sycl::plus<float>());
    factor = sycl::reduce_over_group(item.get_group(), factor, sycl::plus<float>());
    if (lane == 0) y[at] = static_cast<T>(gated / (1.0f + sycl::exp(-gated)) * factor);
  });
}
