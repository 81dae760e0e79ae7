// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;
template <class T>
using Atomic = sycl::atomic_ref<T, sycl::memory_order::relaxed, sycl::memory_scope::device>;

inline void scatter_add(sycl::queue& q, const float* terms, const int* index, float* totals, i64 n, i64 bins) {
  q.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) { Atomic<float>(totals[index[i]]) += terms[i]; });
}
