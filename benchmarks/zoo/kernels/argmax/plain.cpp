// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;

template <class T>
void argmax(sycl::queue& q, const T* x, int* index, i64 rows, i64 dim) {
  q.parallel_for(sycl::range<1>(rows), [=](sycl::id<1> row) {
    float peak = x[row * dim];
    int best = 0;
    for (int i = 0; i < dim; ++i) {
      const float value = x[row * dim + i];
      if (value > peak) peak = value, best = i;
    }
    index[row] = best;
  });
}
