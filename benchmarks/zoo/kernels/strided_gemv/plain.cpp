// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;
constexpr int kTile = 64;

inline void strided_gemv(sycl::queue& q, const float* a, const float* v, float* out, i64 rows, i64 dim, i64 stride) {
  q.submit([&](sycl::handler& handler) {
    sycl::local_accessor<float> tile(kTile, handler);
    handler.parallel_for(sycl::nd_range<1>((rows + kTile - 1) / kTile * kTile, kTile), [=](sycl::nd_item<1> item) {
      const i64 lane = item.get_local_id(0), row = item.get_global_id(0);
      float sum = 0;
      for (i64 first = 0; first < dim; first += kTile) {
        tile[lane] = first + lane < dim ? v[first + lane] : 0;
        sycl::group_barrier(item.get_group());  // loaded
        for (int i = 0; i < kTile; ++i)
          sum += (row < rows && first + i < dim ? a[row * stride + first + i] : 0) * tile[i];
        sycl::group_barrier(item.get_group());  // used
      }
      if (row < rows) out[row] = sum;
    });
  });
}
