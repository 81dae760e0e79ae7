// SPDX-License-Identifier: MIT
// One work-group per row, in three passes: the mean, the variance about it, the results.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kWorkGroup = 256;

template <class T>
void layer_norm(sycl::queue& q, const T* x, const T* weight, const T* bias, T* out, std::int64_t rows, std::int64_t dim,
                float eps) {
  q.parallel_for(sycl::nd_range<1>(rows * kWorkGroup, kWorkGroup), [=](sycl::nd_item<1> item) {
    const std::int64_t start = item.get_group(0) * dim;
    const std::int64_t lane = item.get_local_id(0);

    float sum = 0.0f;
    for (std::int64_t i = lane; i < dim; i += kWorkGroup) sum += static_cast<float>(x[start + i]);
    const float mean = sycl::reduce_over_group(item.get_group(), sum, sycl::plus<float>()) / dim;
    const auto centred = [&](std::int64_t i) { return static_cast<float>(x[start + i]) - mean; };

    float squares = 0.0f;
    for (std::int64_t i = lane; i < dim; i += kWorkGroup) squares += centred(i) * centred(i);
    squares = sycl::reduce_over_group(item.get_group(), squares, sycl::plus<float>());
    const float scale = sycl::rsqrt(squares / dim + eps);

    for (std::int64_t i = lane; i < dim; i += kWorkGroup) {
      out[start + i] = static_cast<T>(centred(i) * scale * static_cast<float>(weight[i]) + static_cast<float>(bias[i]));
    }
  });
}
