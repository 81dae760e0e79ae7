// SPDX-License-Identifier: MIT
// Explicit vectors, with several stretches of both matrices read side by side.
#include "../../common/dots_wide.hpp"

constexpr int kRows = 4;
constexpr int kBatch = 4;
constexpr int kTasksPerCore = 4;

template <class T>
void gate_up(sycl::queue& q, const T* x, const T* gate, const T* up, T* y, std::int64_t m, std::int64_t n,
             std::int64_t k) {
  wide::row_dots<kRows, kBatch, kTasksPerCore>(
      q, x, std::array{gate, up}, m, n, k,
      [](const auto& dots) { return dots[0] / (1.0f + wide::exp<T>(-dots[0])) * dots[1]; },
      [=](std::int64_t row, std::int64_t column, float value) { y[row * n + column] = static_cast<T>(value); });
}
