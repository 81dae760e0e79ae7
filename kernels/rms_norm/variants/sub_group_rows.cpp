// SPDX-License-Identifier: MIT
// One sub-group per row, so there is no barrier. All lanes take the same number of steps through the main loops,
// which lets a CPU run them as unmasked vector code.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kSubGroup = 32;
constexpr int kRowsPerGroup = 4;
constexpr int kUnroll = 2;

// Calls visit(column, slot) for this lane's columns. Calls that differ in `slot` can overlap.
template <class Visit>
void for_own_columns(std::int64_t lane, std::int64_t dim, Visit visit) {
  std::int64_t base = 0;
  for (; base + kUnroll * kSubGroup <= dim; base += kUnroll * kSubGroup) {
#pragma unroll
    for (int slot = 0; slot < kUnroll; ++slot) visit(base + slot * kSubGroup + lane, slot);
  }
  for (; base < dim; base += kSubGroup) {
    if (base + lane < dim) visit(base + lane, 0);
  }
}

template <class T>
void rms_norm(sycl::queue& q, const T* x, const T* weight, T* out, std::int64_t rows, std::int64_t dim, float eps) {
  const std::int64_t groups = (rows + kRowsPerGroup - 1) / kRowsPerGroup;
  const sycl::nd_range<1> grid(groups * kRowsPerGroup * kSubGroup, kRowsPerGroup * kSubGroup);
  q.parallel_for(grid, [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(kSubGroup)]] {
    const sycl::sub_group lanes = item.get_sub_group();
    const std::int64_t row = item.get_group(0) * kRowsPerGroup + lanes.get_group_linear_id();
    const std::int64_t lane = lanes.get_local_linear_id();
    if (row >= rows) return;
    const T* source = x + row * dim;
    T* target = out + row * dim;

    float squares[kUnroll] = {};
    for_own_columns(lane, dim, [&](std::int64_t i, int slot) {
      const float value = source[i];
      squares[slot] += value * value;
    });
#pragma unroll
    for (int slot = 1; slot < kUnroll; ++slot) squares[0] += squares[slot];
    const float scale = sycl::rsqrt(sycl::reduce_over_group(lanes, squares[0], sycl::plus<float>()) / dim + eps);

    for_own_columns(lane, dim, [&](std::int64_t i, int) {
      target[i] = static_cast<T>(static_cast<float>(source[i]) * scale * static_cast<float>(weight[i]));
    });
  });
}
