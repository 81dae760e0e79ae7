// SPDX-License-Identifier: MIT
#include <sycl/sycl.hpp>

#include "amount.hpp"

void shift(sycl::queue& q, const float* x, const float* weight, float* out, std::int64_t rows, std::int64_t dim) {
  add_amount(q, x, weight, out, rows, dim);
}
