// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;
constexpr int kTile = 16;

inline void transpose(sycl::queue& q, const float* x, float* out, i64 rows, i64 dim) {
  const i64 down = (rows + kTile - 1) / kTile, across = (dim + kTile - 1) / kTile;
  q.submit([&](sycl::handler& handler) {
    sycl::local_accessor<float, 2> tile({kTile, kTile}, handler);
    const sycl::nd_range<2> grid(sycl::range<2>(down * across * kTile, kTile), sycl::range<2>(kTile, kTile));
    handler.parallel_for(grid, [=](sycl::nd_item<2> item) {
      const i64 i = item.get_local_id(0), j = item.get_local_id(1), index = item.get_group(0);
      const i64 top = index / across * kTile, left = index % across * kTile;
      if (top + i < rows && left + j < dim) tile[i][j] = x[(top + i) * dim + left + j];
      sycl::group_barrier(item.get_group());
      if (left + i < dim && top + j < rows) out[(left + i) * rows + top + j] = tile[j][i];
    });
  });
}
