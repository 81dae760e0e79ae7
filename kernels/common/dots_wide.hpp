// SPDX-License-Identifier: MIT
// For CPUs: the dot product of each row of x with each row of one or two weight matrices, which are read once.
#pragma once
#include <array>

#include "wide.hpp"

namespace wide {

// Lane i of the result is the sum of vectors[i]. It overwrites the vectors.
template <int Count>
[[gnu::always_inline]] inline Floats sum_each(Floats (&vectors)[Count]) {
  static_assert(kLanes % Count == 0);
#pragma unroll
  for (int step = 1; step < kLanes; step *= 2) {
#pragma unroll
    for (int i = 0; i < Count; i += 2 * step) {
      const Floats a = vectors[i], b = vectors[(i + step) % Count];
      vectors[i] = __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30) +
                   __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    }
  }
  return vectors[0];
}

// A thread reads Rows stretches of each matrix side by side. Each stretch is many rows long, since the hardware
// prefetches only what follows on, and several of them keep more reads under way than one does.
template <int Rows, int Batch, class T, std::size_t Matrices, class Combine, class Store>
void dots_in_blocks(sycl::queue& q, const T* x, std::array<const T*, Matrices> weights, std::int64_t m, std::int64_t n,
                    std::int64_t k, std::int64_t tasks, Combine combine, Store store) {
  const std::int64_t stretch = (n + tasks * Rows - 1) / (tasks * Rows);
  for_tasks(q, (n + stretch * Rows - 1) / (stretch * Rows), [=](std::int64_t task) {
    for (std::int64_t step = 0; step < stretch; ++step) {
      // Rows past an edge repeat the last one, and are not stored.
      const auto row_at = [&](int r) { return (task * Rows + r) * stretch + step; };
      for (std::int64_t first = 0; first < m; first += Batch) {
        Floats sums[Matrices][Batch * Rows] = {};
        const auto add = [&](std::int64_t column, auto read) {
          Floats inputs[Batch];
#pragma unroll
          for (int b = 0; b < Batch; ++b) inputs[b] = read(x + std::min(first + b, m - 1) * k + column);
#pragma unroll
          for (int i = 0; i < Rows * static_cast<int>(Matrices); ++i) {
            const Floats weight = read(weights[i / Rows] + std::min(row_at(i % Rows), n - 1) * k + column);
#pragma unroll
            for (int b = 0; b < Batch; ++b) sums[i / Rows][b * Rows + i % Rows] += inputs[b] * weight;
          }
        };
        std::int64_t column = 0;
#pragma nounroll
        for (; column + kLanes <= k; column += kLanes) [[clang::always_inline]]
          add(column, [](const T* from) { return load(from); });
        if (column < k) [[clang::always_inline]]
          add(column, [&](const T* from) { return load(from, static_cast<int>(k - column)); });

        std::array<Floats, Matrices> dots;
#pragma unroll
        for (std::size_t i = 0; i < Matrices; ++i) dots[i] = sum_each(sums[i]);
        Floats results;
        [[clang::always_inline]] results = combine(dots);
#pragma unroll
        for (int i = 0; i < Batch * Rows; ++i) {
          if (first + i / Rows < m && row_at(i % Rows) < n) store(first + i / Rows, row_at(i % Rows), results[i]);
        }
      }
    }
  });
}

// Calls store(row of x, row of the weights, value), where combine(dots) makes values of the matrices' dot products.
template <int Rows, int Batch, int TasksPerCore, class T, std::size_t Matrices, class Combine, class Store>
void row_dots(sycl::queue& q, const T* x, std::array<const T*, Matrices> weights, std::int64_t m, std::int64_t n,
              std::int64_t k, Combine combine, Store store) {
  static const std::int64_t tasks = TasksPerCore * q.get_device().get_info<sycl::info::device::max_compute_units>();
  if (m == 1) return dots_in_blocks<Rows, 1>(q, x, weights, m, n, k, tasks, combine, store);
  dots_in_blocks<4 / Matrices, Batch>(q, x, weights, m, n, k, tasks, combine, store);
}

}  // namespace wide
