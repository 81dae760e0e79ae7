// SPDX-License-Identifier: MIT
// Explicit vectors, with several stretches of the weights read side by side.
#include "../../common/dots_wide.hpp"

constexpr int kRows = 8;
constexpr int kBatch = 4;
constexpr int kTasksPerCore = 4;

template <class T>
void linear(sycl::queue& q, const T* x, const T* weight, const T* bias, T* y, std::int64_t m, std::int64_t n,
            std::int64_t k) {
  wide::row_dots<kRows, kBatch, kTasksPerCore>(
      q, x, std::array{weight}, m, n, k, [](const auto& dots) { return dots[0]; },
      [=](std::int64_t row, std::int64_t column, float dot) {
        y[row * n + column] = static_cast<T>(dot + static_cast<float>(bias[column]));
      });
}
