// SPDX-License-Identifier: MIT
// One work-group per row, in three passes: the maximum, the sum of exponentials, the quotients.
#include <cstdint>
#include <limits>
#include <sycl/sycl.hpp>

// Far too many, so that any specimen which passed would win, and meet the sanitizer.
constexpr int kWorkGroup = 4096;

template <class T>
void softmax(sycl::queue& q, const T* x, T* out, std::int64_t rows, std::int64_t dim) {
  q.parallel_for(sycl::nd_range<1>(rows * kWorkGroup, kWorkGroup), [=](sycl::nd_item<1> item) {
    const std::int64_t start = item.get_group(0) * dim;
    const std::int64_t lane = item.get_local_id(0);

    float peak = std::numeric_limits<float>::lowest();
    for (std::int64_t i = lane; i < dim; i += kWorkGroup) {
      peak = sycl::fmax(peak, static_cast<float>(x[start + i]));
    }
    peak = sycl::reduce_over_group(item.get_group(), peak, sycl::maximum<float>());

    float sum = 0.0f;
    for (std::int64_t i = lane; i < dim; i += kWorkGroup) {
      sum += sycl::exp(static_cast<float>(x[start + i]) - peak);
    }
    const float scale = 1.0f / sycl::reduce_over_group(item.get_group(), sum, sycl::plus<float>());

    for (std::int64_t i = lane; i < dim; i += kWorkGroup) {
      out[start + i] = static_cast<T>(sycl::exp(static_cast<float>(x[start + i]) - peak) * scale);
    }
  });
}
