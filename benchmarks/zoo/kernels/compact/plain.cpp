// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;
template <class T>
using Atomic = sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::device>;

inline void compact(sycl::queue& q, const float* x, float* out, int* count, i64 n) {
  q.fill(count, 0, 1);
  q.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) {
    if (x[i] > 0) out[Atomic<int>(*count)++] = x[i];
  });
}
