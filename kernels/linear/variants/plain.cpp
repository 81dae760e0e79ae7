// SPDX-License-Identifier: MIT
// One work-group per element of y.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kWorkGroup = 32;

template <class T>
void linear(sycl::queue& q, const T* x, const T* weight, const T* bias, T* y, std::int64_t m, std::int64_t n,
            std::int64_t k) {
  q.parallel_for(sycl::nd_range<1>(m * n * kWorkGroup, kWorkGroup), [=](sycl::nd_item<1> item) {
    const std::int64_t at = item.get_group(0), row = at / n, column = at % n, lane = item.get_local_id(0);
    float sum = 0.0f;
    for (std::int64_t i = lane; i < k; i += kWorkGroup)
      sum += static_cast<float>(x[row * k + i]) * static_cast<float>(weight[column * k + i]);
    sum = sycl::reduce_over_group(item.get_group(), sum, sycl::plus<float>());
    if (lane == 0) y[at] = static_cast<T>(sum + static_cast<float>(bias[column]));
  });
}
