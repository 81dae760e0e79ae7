// SPDX-License-Identifier: MIT
// One sub-group per row of both matrices, 16-byte loads, no barrier.
#include "../../common/dots_packs.hpp"

constexpr int kWorkGroup = 128;
constexpr int kBatch = 2;

template <class T>
void gate_up(sycl::queue& q, const T* x, const T* gate, const T* up, T* y, std::int64_t m, std::int64_t n,
             std::int64_t k) {
  packs::row_dots<kWorkGroup, kBatch>(
      q, x, std::array{gate, up}, m, n, k, [=](std::int64_t row, std::int64_t column, auto dots) {
        y[row * n + column] = static_cast<T>(packs::divide<T>(dots[0], 1.0f + packs::exp<T>(-dots[0])) * dots[1]);
      });
}
