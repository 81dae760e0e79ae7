// SPDX-License-Identifier: MIT
// For GPUs: y = W x, where W holds 4-bit codes in blocks with one scale each.
#pragma once
#include "packs.hpp"

namespace packs {

// A work-group takes Rows rows and splits their length. Each work-item converts 32 values of x once, and multiplies
// them with one 16-byte pack of every row. decode(word, i) gives the value of a word's nibble i.
template <int Items, int Rows, int Block, class T, class Scale, class Decode, class ScaleValue>
void nibble_gemv(sycl::queue& q, const std::uint8_t* packed, const Scale* scales, const T* x, T* y, std::int64_t n,
                 std::int64_t k, Decode decode, ScaleValue scale_value) {
  constexpr int kCodes = 32, kWidth = Pack<T>::kWidth, kSubGroups = Team<Items>::kSubGroups;
  const std::int64_t row_packs = k / kCodes, row_blocks = k / Block;
  for_teams<Items, Rows * kSubGroups>(q, (n + Rows - 1) / Rows, [=](Team<Items> team) {
    const std::int64_t first_row = team.group() * Rows;
    const int last = n - first_row < Rows ? n - first_row - 1 : Rows - 1;
    const Bits* own_codes = reinterpret_cast<const Bits*>(packed) + first_row * row_packs;
    const Scale* own_scales = scales + first_row * row_blocks;

    float sums[Rows] = {};
#pragma nounroll
    for (int pack = team.item(); pack < row_packs; pack += Items) {
      Bits codes[Rows];
      Scale factors[Rows];
#pragma unroll
      for (int r = 0; r < Rows; ++r) {
        // Rows past the edge repeat the last one and are not stored.
        codes[r] = own_codes[sycl::min(r, last) * static_cast<int>(row_packs) + pack];
        factors[r] = own_scales[sycl::min(r, last) * static_cast<int>(row_blocks) + pack / (Block / kCodes)];
      }
      Pack<T> values[kCodes / kWidth];
#pragma unroll
      for (int i = 0; i < kCodes; i += kWidth) values[i / kWidth] = Pack<T>::load(x + pack * kCodes + i);

      float dots[Rows] = {};
#pragma unroll
      for (int i = 0; i < kCodes; ++i) {
#pragma unroll
        for (int r = 0; r < Rows; ++r) dots[r] += decode(codes[r][i / 8], i % 8) * values[i / kWidth][i % kWidth];
      }
#pragma unroll
      for (int r = 0; r < Rows; ++r) sums[r] += dots[r] * scale_value(factors[r]);
    }

#pragma unroll
    for (int r = 0; r < Rows; ++r) {
      const float sum = over_lanes(team.place.get_sub_group(), sums[r], Sum());
      if (team.item() % kSubGroup == 0) team.slots[r * kSubGroups + team.item() / kSubGroup] = sum;
    }
    sycl::group_barrier(team.place.get_group());
    if (team.item() > last) return;
    float total = 0.0f;
#pragma unroll
    for (int i = 0; i < kSubGroups; ++i) total += team.slots[team.item() * kSubGroups + i];
    y[first_row + team.item()] = static_cast<T>(total);
  });
}

}  // namespace packs
