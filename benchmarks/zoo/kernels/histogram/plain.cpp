// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;
template <class T>
using Atomic = sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::device>;
constexpr int kLanes = 256;

inline void histogram(sycl::queue& q, const std::uint8_t* x, int* counts, i64 n) {
  q.fill(counts, 0, 256);
  if (n == 0) return;
  q.submit([&](sycl::handler& handler) {
    sycl::local_accessor<int> own(256, handler);
    handler.parallel_for(sycl::nd_range<1>((n + kLanes - 1) / kLanes * kLanes, kLanes), [=](sycl::nd_item<1> item) {
      const i64 lane = item.get_local_id(0), i = item.get_global_id(0);
      own[lane] = 0;
      sycl::group_barrier(item.get_group());  // cleared
      if (i < n) Atomic<int>(own[x[i]]) += 1;
      sycl::group_barrier(item.get_group());  // counted
      Atomic<int>(counts[lane]) += own[lane];
    });
  });
}
