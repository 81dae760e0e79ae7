// SPDX-License-Identifier: MIT
// One sub-group per row of the weights, 16-byte loads, no barrier.
#include "../../common/dots_packs.hpp"

constexpr int kWorkGroup = 128;
constexpr int kBatch = 4;

template <class T>
void linear(sycl::queue& q, const T* x, const T* weight, const T* bias, T* y, std::int64_t m, std::int64_t n,
            std::int64_t k) {
  packs::row_dots<kWorkGroup, kBatch>(
      q, x, std::array{weight}, m, n, k, [=](std::int64_t row, std::int64_t column, auto dots) {
        y[row * n + column] = static_cast<T>(dots[0] + static_cast<float>(bias[column]));
      });
}
