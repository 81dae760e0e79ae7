// SPDX-License-Identifier: MIT
// One work-group per row: sum the squares, reduce over the group, scale.
#include <cstdint>
#include <sycl/sycl.hpp>

// Far too many, so that any specimen which passed would win, and meet the sanitizer.
constexpr int kWorkGroup = 4096;

template <class T>
void rms_norm(sycl::queue& q, const T* x, const T* weight, T* out, std::int64_t rows, std::int64_t dim, float eps) {
  q.parallel_for(sycl::nd_range<1>(rows * kWorkGroup, kWorkGroup), [=](sycl::nd_item<1> item) {
    const std::int64_t start = item.get_group(0) * dim;
    const std::int64_t lane = item.get_local_id(0);

    float squares = 0.0f;
    for (std::int64_t i = lane; i < dim; i += kWorkGroup) {
      const float value = x[start + i];
      squares += value * value;
    }
    squares = sycl::reduce_over_group(item.get_group(), squares, sycl::plus<float>());
    const float scale = sycl::rsqrt(squares / dim + eps);

    for (std::int64_t i = lane; i < dim; i += kWorkGroup) {
      out[start + i] = static_cast<T>(static_cast<float>(x[start + i]) * scale * static_cast<float>(weight[i]));
    }
  });
}
