// SPDX-License-Identifier: MIT
// For CPUs: y = W x, where W holds 4-bit codes in blocks with one scale each.
#pragma once
#include "wide.hpp"

namespace wide {

// A thread takes Rows rows. 16 bytes give the even columns' codes in their low halves and the odd ones' in the high.
template <int Rows, int Block, class T, class Scale, class Decode, class ScaleValue>
void nibble_gemv(sycl::queue& q, const std::uint8_t* packed, const Scale* scales, const T* x, T* y, std::int64_t n,
                 std::int64_t k, Decode decode, ScaleValue scale_value) {
  for_tasks(q, (n + Rows - 1) / Rows, [=](std::int64_t task) {
    // Rows past the edge repeat the last one.
    const auto row_at = [&](int r) { return std::min(task * Rows + r, n - 1); };
    Floats sums[Rows] = {};
    for (std::int64_t block = 0; block < k / Block; ++block) {
      Floats dots[Rows] = {};
#pragma nounroll
      for (int i = 0; i < Block; i += 2 * kLanes) {
        const std::int64_t column = block * Block + i;
        const Floats front = load(x + column), back = load(x + column + kLanes);
        const Floats even =
            __builtin_shufflevector(front, back, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
        const Floats odd =
            __builtin_shufflevector(front, back, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
#pragma unroll
        for (int r = 0; r < Rows; ++r) {
          const Ints bytes =
              __builtin_convertvector(load_raw<std::uint8_t>(packed + row_at(r) * (k / 2) + (column >> 1)), Ints);
          dots[r] += decode(bytes & 15) * even;
          dots[r] += decode(bytes >> 4) * odd;
        }
      }
#pragma unroll
      for (int r = 0; r < Rows; ++r) sums[r] += dots[r] * scale_value(scales[row_at(r) * (k / Block) + block]);
    }
#pragma unroll
    for (int r = 0; r < Rows; ++r)
      y[row_at(r)] = static_cast<T>(sum(kLanes, [&](std::int64_t, int) { return sums[r]; }));
  });
}

}  // namespace wide
