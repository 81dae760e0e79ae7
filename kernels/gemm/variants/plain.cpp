// SPDX-License-Identifier: MIT
// One work-item per element of D. Neighbouring work-items take neighbouring columns.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kGroupRows = 16;
constexpr int kGroupColumns = 16;

inline float activate(float value, int activation) {
  if (activation == 1) return value < 0.0f ? 0.0f : value;
  if (activation == 2) return 0.5f * value * (1.0f + sycl::erf(value * 0.70710678f));
  return value;
}

template <class T>
void gemm(sycl::queue& q, const T* a, const T* b, const T* c, const T* bias, T* d, std::int64_t m, std::int64_t n,
          std::int64_t k, bool trans_a, bool trans_b, int activation, float alpha, float beta) {
  const sycl::range<2> group(kGroupRows, kGroupColumns);
  const sycl::range<2> groups((m + kGroupRows - 1) / kGroupRows, (n + kGroupColumns - 1) / kGroupColumns);
  q.parallel_for(sycl::nd_range<2>(groups * group, group), [=](sycl::nd_item<2> item) {
    const std::int64_t row = item.get_global_id(0);
    const std::int64_t column = item.get_global_id(1);
    if (row >= m || column >= n) return;

    float sum = 0.0f;
    for (std::int64_t i = 0; i < k; ++i) {
      const float left = trans_a ? a[i * m + row] : a[row * k + i];
      const float right = trans_b ? b[column * k + i] : b[i * n + column];
      sum += left * right;
    }
    const float addend = beta == 0.0f ? 0.0f : beta * static_cast<float>(c[row * n + column]);
    const float value = alpha * sum + addend + static_cast<float>(bias[column]);
    d[row * n + column] = static_cast<T>(activate(value, activation));
  });
}
