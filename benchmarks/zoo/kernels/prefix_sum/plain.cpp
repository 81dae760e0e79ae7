// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;
constexpr int kLanes = 64;

inline void prefix_sum(sycl::queue& q, const int* x, int* out, i64 rows, i64 dim) {
  q.submit([&](sycl::handler& handler) {
    sycl::local_accessor<int> tile(kLanes, handler);
    handler.parallel_for(sycl::nd_range<1>(rows * kLanes, kLanes), [=](sycl::nd_item<1> item) {
      const auto group = item.get_group();
      const i64 lane = item.get_local_id(0), start = item.get_group(0) * dim;
      int carry = 0;
      for (i64 first = 0; first < dim; first += kLanes) {
        const int own = first + lane < dim ? x[start + first + lane] : 0;
        tile[lane] = own;
        sycl::group_barrier(group);  // loaded
        int total = 0;
        for (int i = 0; i <= lane; ++i) total += tile[i];
        const int all = sycl::group_broadcast(group, total, kLanes - 1);
        if (first + lane < dim) out[start + first + lane] = carry + total;
        carry += all;
        sycl::group_barrier(group);  // used
      }
    });
  });
}
