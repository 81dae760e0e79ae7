// SPDX-License-Identifier: MIT
// It leaves its knob in the scratch memory, which shows the setting that ran.
#include <sycl/sycl.hpp>

#include "amount.hpp"

constexpr int kMark = 1;

template <class T>
void fold(sycl::queue& q, T* x, T* other, const T* bias, std::int64_t* stamp, std::int32_t* work, std::int64_t rows,
          std::int64_t dim, std::int64_t tag) {
  q.parallel_for(sycl::range<1>(rows * dim), [=](sycl::id<1> at) {
    const std::int64_t i = at;
    x[i] = static_cast<float>(x[i]) + static_cast<float>(other[i]) + static_cast<float>(bias[i % dim]);
    other[i] = static_cast<float>(other[i]) * kAmount;
    if (i < dim / 2) stamp[i] = tag;
    if (i == 0) *work = kMark;
  });
}
