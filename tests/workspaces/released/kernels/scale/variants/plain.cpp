// SPDX-License-Identifier: MIT
// Does its work kRepeats times over, which plants a gain for the tests to find.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kRepeats = 16;

template <class T>
void scale(sycl::queue& q, const T* x, const T* weight, T* out, std::int64_t rows, std::int64_t dim, float factor) {
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    q.parallel_for(sycl::range<2>(rows, dim), [=](sycl::id<2> at) {
      const std::int64_t i = at[0] * dim + at[1];
      out[i] = static_cast<T>(static_cast<float>(x[i]) * static_cast<float>(weight[at[1]]) * factor);
    });
  }
}
