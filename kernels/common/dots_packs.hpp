// SPDX-License-Identifier: MIT
// For GPUs: the dot product of each row of x with each row of one or two weight matrices.
#pragma once
#include <array>

#include "packs.hpp"

namespace packs {

// A sub-group takes one row of each matrix and Batch rows of x. Neighbouring work-groups take the same weights, so
// that all but the first find them in the cache. It calls store(row of x, row of the weights, dots).
template <int Items, int Batch, bool Aligned, class T, std::size_t Matrices, class Store>
void dots_in_blocks(sycl::queue& q, const T* x, std::array<const T*, Matrices> weights, std::int64_t m, std::int64_t n,
                    std::int64_t k, Store store) {
  constexpr int kRows = Team<Items>::kSubGroups, kWidth = Aligned ? Pack<T>::kWidth : 1;
  const std::int64_t batches = (m + Batch - 1) / Batch;
  for_teams<Items>(q, (n + kRows - 1) / kRows * batches, [=](Team<Items> team) {
    const std::int64_t row = team.group() / batches * kRows + team.item() / kSubGroup;
    const std::int64_t first = team.group() % batches * Batch;
    if (row >= n) return;
    const int lane = team.item() % kSubGroup;
    const auto read = [](const T* from) {
      if constexpr (Aligned) {
        return Pack<T>::load(from);
      } else {
        return std::array<float, 1>{static_cast<float>(*from)};
      }
    };

    std::array<float, Matrices> sums[Batch] = {};
#pragma unroll 2
    for (std::int64_t column = lane * kWidth; column < k; column += kSubGroup * kWidth) {
#pragma unroll
      for (std::size_t i = 0; i < Matrices; ++i) {
        const auto weight = read(weights[i] + row * k + column);
#pragma unroll
        for (int b = 0; b < Batch; ++b) {
          // Rows past the edge repeat the last one and are not stored.
          const auto input = read(x + std::min(first + b, m - 1) * k + column);
#pragma unroll
          for (int j = 0; j < kWidth; ++j) sums[b][i] += input[j] * weight[j];
        }
      }
    }
#pragma unroll
    for (int b = 0; b < Batch; ++b) {
#pragma unroll
      for (float& sum : sums[b]) sum = over_lanes(team.place.get_sub_group(), sum, Sum());
      if (lane == 0 && first + b < m) store(first + b, row, sums[b]);
    }
  });
}

template <int Items, int Batch, class T, std::size_t Matrices, class Store>
void row_dots(sycl::queue& q, const T* x, std::array<const T*, Matrices> weights, std::int64_t m, std::int64_t n,
              std::int64_t k, Store store) {
  const auto launch = [&](auto aligned) {
    if (m == 1) return dots_in_blocks<Items, 1, aligned()>(q, x, weights, m, n, k, store);
    dots_in_blocks<Items, Batch, aligned()>(q, x, weights, m, n, k, store);
  };
  by_alignment(k, launch, x, weights.front(), weights.back());
}

}  // namespace packs
