// SPDX-License-Identifier: MIT
// It leaves its knobs, one of each kind, in the scratch memory, which shows the setting that ran.
#include <sycl/sycl.hpp>

#include "amount.hpp"

#define THOUSANDS 0
constexpr int kMark = 1;

template <class T, int kTens>
void fold(sycl::queue& q, T* x, T* other, const T* bias, std::int64_t* stamp, std::int32_t* work, std::int64_t rows,
          std::int64_t dim, std::int64_t tag, int hundreds) {
  q.parallel_for(sycl::range<1>(rows * dim), [=](sycl::id<1> at) {
    const std::int64_t i = at;
    x[i] = static_cast<float>(x[i]) + static_cast<float>(other[i]) + static_cast<float>(bias[i % dim]);
    other[i] = static_cast<float>(other[i]) * kAmount;
    if (i < dim / 2) stamp[i] = tag;
    if (i == 0) *work = THOUSANDS * 1000 + hundreds * 100 + kTens * 10 + kMark;
  });
}
