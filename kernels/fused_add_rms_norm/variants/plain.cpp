// SPDX-License-Identifier: MIT
// One work-group per row: sum the squares of the total, reduce over the group, write both results.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kWorkGroup = 256;

template <class T>
void fused_add_rms_norm(sycl::queue& q, T* x, T* residual, const T* weight, std::int64_t rows, std::int64_t dim,
                        float eps) {
  q.parallel_for(sycl::nd_range<1>(rows * kWorkGroup, kWorkGroup), [=](sycl::nd_item<1> item) {
    const std::int64_t start = item.get_group(0) * dim;
    const std::int64_t lane = item.get_local_id(0);
    const auto total_at = [&](std::int64_t i) {
      return static_cast<float>(x[start + i]) + static_cast<float>(residual[start + i]);
    };

    float squares = 0.0f;
    for (std::int64_t i = lane; i < dim; i += kWorkGroup) squares += total_at(i) * total_at(i);
    squares = sycl::reduce_over_group(item.get_group(), squares, sycl::plus<float>());
    const float scale = sycl::rsqrt(squares / dim + eps);

    for (std::int64_t i = lane; i < dim; i += kWorkGroup) {
      const float total = total_at(i);
      residual[start + i] = static_cast<T>(total);
      x[start + i] = static_cast<T>(total * scale * static_cast<float>(weight[i]));
    }
  });
}
