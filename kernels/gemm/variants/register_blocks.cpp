// SPDX-License-Identifier: MIT
// Each sub-group accumulates kRows rows by kSubGroup columns of D in registers, straight from global memory and with
// no barrier. A value of B is loaded once for kRows products, and a value of A is the same for every lane.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kSubGroup = 32;
constexpr int kRows = 8;
constexpr int kBlocksPerGroup = 4;

inline float activate(float value, int activation) {
  if (activation == 1) return value < 0.0f ? 0.0f : value;
  if (activation == 2) return 0.5f * value * (1.0f + sycl::erf(value * 0.70710678f));
  return value;
}

// TransB is fixed at compile time, so that the lanes' loads of B are known to be contiguous where they are.
template <class T, bool TransB>
void multiply(sycl::queue& q, const T* a, const T* b, const T* c, const T* bias, T* d, std::int64_t m, std::int64_t n,
              std::int64_t k, bool trans_a, int activation, float alpha, float beta) {
  const std::int64_t a_row_stride = trans_a ? 1 : k;
  const std::int64_t a_depth_stride = trans_a ? m : 1;
  // Consecutive groups go down the same columns, so that their panel of B stays in cache.
  const std::int64_t group_rows = kBlocksPerGroup * kRows;
  const sycl::range<2> groups((n + kSubGroup - 1) / kSubGroup, (m + group_rows - 1) / group_rows);
  const sycl::range<2> group(1, kBlocksPerGroup * kSubGroup);
  const sycl::nd_range<2> grid(groups * group, group);
  q.parallel_for(grid, [=](sycl::nd_item<2> item) [[sycl::reqd_sub_group_size(kSubGroup)]] {
    const sycl::sub_group lanes = item.get_sub_group();
    const std::int64_t first_row = (item.get_group(1) * kBlocksPerGroup + lanes.get_group_linear_id()) * kRows;
    const std::int64_t column = item.get_group(0) * kSubGroup + lanes.get_local_linear_id();
    if (first_row >= m || column >= n) return;

    // Rows past the edge repeat the last one and are not stored, which keeps tests out of the inner loop.
    const T* a_rows[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) a_rows[r] = a + std::min(first_row + r, m - 1) * a_row_stride;

    float sums[kRows] = {};
    for (std::int64_t i = 0; i < k; ++i) {
      const float right = TransB ? b[column * k + i] : b[i * n + column];
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        sums[r] = sycl::fma(static_cast<float>(a_rows[r][i * a_depth_stride]), right, sums[r]);
    }

    const float offset = bias[column];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      if (first_row + r >= m) break;
      const std::int64_t at = (first_row + r) * n + column;
      const float addend = beta == 0.0f ? 0.0f : beta * static_cast<float>(c[at]);
      d[at] = static_cast<T>(activate(alpha * sums[r] + addend + offset, activation));
    }
  });
}

template <class T>
void gemm(sycl::queue& q, const T* a, const T* b, const T* c, const T* bias, T* d, std::int64_t m, std::int64_t n,
          std::int64_t k, bool trans_a, bool trans_b, int activation, float alpha, float beta) {
  (trans_b ? multiply<T, true> : multiply<T, false>)(q, a, b, c, bias, d, m, n, k, trans_a, activation, alpha, beta);
}
