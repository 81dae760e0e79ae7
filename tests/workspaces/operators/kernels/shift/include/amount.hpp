// SPDX-License-Identifier: MIT
// A kernel in a header has the same name in every workspace, whatever its code.
#pragma once
#include <sycl/sycl.hpp>

constexpr float kAmount = 1;

inline void add_amount(sycl::queue& q, const float* x, const float* weight, float* out, std::int64_t rows,
                       std::int64_t dim) {
  q.parallel_for(sycl::range<1>(rows * dim),
                 [=](sycl::id<1> i) { out[i] = sycl::fma(x[i], weight[i.get(0) % dim], kAmount); });
}
