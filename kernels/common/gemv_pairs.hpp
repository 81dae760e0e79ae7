// SPDX-License-Identifier: MIT
// For GPUs: y = W x in bf16, where W holds 4-bit codes that are decoded two at a time. On NVIDIA the matrix engine then
// multiplies them, which leaves the other units to the decoding.
#pragma once
#include "packs.hpp"

namespace pairs {

using packs::Bits, packs::kSubGroup;
using Bf16 = sycl::ext::oneapi::bfloat16;
using Pair = std::uint32_t;  // of bf16

// Four lanes share two rows, eight rows apart. In one turn each takes two packs of both, four packs apart.
constexpr int kRows = 16, kRowLanes = 4, kTurnPacks = 8, kCodes = 32;

inline float low(Pair pair) { return sycl::bit_cast<float>(pair << 16); }
inline float high(Pair pair) { return sycl::bit_cast<float>(pair & 0xffff0000u); }

// a b + c, for results that bf16 holds exactly.
[[gnu::always_inline]] inline Pair fma(Pair a, Pair b, Pair c) {
#ifdef __NVPTX__
  using Two = __bf16 __attribute__((ext_vector_type(2)));
  const auto two = [](Pair pair) { return __builtin_bit_cast(Two, pair); };
  return __builtin_bit_cast(Pair, __nvvm_fma_rn_bf16x2(two(a), two(b), two(c)));
#else
  return sycl::bit_cast<Pair>(low(a) * low(b) + low(c)) >> 16 | sycl::bit_cast<Pair>(high(a) * high(b) + high(c));
#endif
}

struct Turn {
  Bits codes[2][2];  // by pack and row
};

// The pair of x's elements i and i + 4 among eight.
[[gnu::always_inline]] inline Pair paired(Bits eight, int i) {
  const std::uint32_t first = eight[i / 2], second = eight[i / 2 + 2];
#ifdef __NVPTX__
  return __nvvm_prmt(first, second, i % 2 ? 0x7632 : 0x5410);
#else
  return i % 2 ? first >> 16 | (second & 0xffff0000u) : (first & 0xffffu) | second << 16;
#endif
}

// dots[p][r] becomes the product of the lane's pack p of row r with x. Packs from `row_packs` on count as zeros.
template <class Decode>
[[gnu::always_inline]] inline void multiply(unsigned lane, const Turn& turn, const Bf16* x, int pack, int row_packs,
                                            Decode decode, float (&dots)[2][2]) {
  const auto values_of = [&](int p, bool wanted, Bits(&values)[4]) {
    const Bits* from = reinterpret_cast<const Bits*>(x) + (pack + p * kRowLanes) * 4;
#pragma unroll
    for (int w = 0; w < 4; ++w) values[w] = wanted && pack + p * kRowLanes < row_packs ? from[w] : Bits{};
  };
  Bits values[4];
#ifdef __NVPTX__
  // A lane receives columns 2 t and 2 t + 1 of the product, t being its place among the four. So those columns of the
  // right factor hold the x of its two packs, and zeros against the other lanes' codes.
  values_of(lane / kRowLanes % 2, lane / kRowLanes / 2 == lane % kRowLanes, values);
  float sums[2][8] = {};
#pragma unroll
  for (int step = 0; step < 8; ++step) {
    const int w = step / 2, i = step % 2 * 2;
    const Pair right[4] = {paired(values[w], i), paired(values[w], i + 1)};
#pragma unroll
    for (int p = 0; p < 2; ++p) {
      const std::uint32_t upper = turn.codes[p][0][w], lower = turn.codes[p][1][w];
      const Pair left[4] = {decode(upper, i), decode(lower, i), decode(upper, i + 1), decode(lower, i + 1)};
      __mma_bf16_m16n16k16_mma_f32(sums[p], reinterpret_cast<const int*>(left), reinterpret_cast<const int*>(right),
                                   sums[p], 1, 0);
    }
  }
#pragma unroll
  for (int p = 0; p < 2; ++p) dots[p][0] = sums[p][p], dots[p][1] = sums[p][2 + p];
#else
#pragma unroll
  for (int p = 0; p < 2; ++p) {
    values_of(p, true, values);
    dots[p][0] = dots[p][1] = 0.0f;
#pragma unroll
    for (int i = 0; i < kCodes; ++i) {
      const int r = i % 2, w = i / 8, at = i / 2 % 4;
      const Pair weights = decode(turn.codes[p][r][w], at), factors = paired(values[w], at);
      dots[p][r] += low(weights) * low(factors) + high(weights) * high(factors);
    }
  }
#endif
}

// A work-group takes kRows rows, and its sub-groups take turns along them.
// decode(word, i) gives the values of a word's nibbles i and i + 4.
template <int SubGroups, int Block, class Scale, class Decode, class ScaleValue>
void nibble_gemv(sycl::queue& q, const std::uint8_t* packed, const Scale* scales, const Bf16* x, Bf16* y,
                 std::int64_t n, std::int64_t k, Decode decode, ScaleValue scale_value) {
  constexpr int kItems = SubGroups * kSubGroup, kStride = SubGroups * kTurnPacks;
  const int row_packs = k / kCodes, row_blocks = k / Block;
  packs::for_teams<kItems, kRows * SubGroups>(q, (n + kRows - 1) / kRows, [=](packs::Team<kItems> team) {
    const unsigned item = team.item(), lane = item % kSubGroup, sub_group = item / kSubGroup;
    const std::int64_t first_row = team.group() * kRows;
    const Bits* own_codes[2];
    const Scale* own_scales[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      // Rows past the edge repeat the last one and are not stored.
      const std::int64_t row = std::min(first_row + lane / kRowLanes + r * 8, n - 1);
      own_codes[r] = reinterpret_cast<const Bits*>(packed) + row * row_packs, own_scales[r] = scales + row * row_blocks;
    }

    Turn turn;
    Scale factors[2][2];
    const auto fetch = [&](int first) __attribute__((always_inline)) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const unsigned pack = sycl::min<int>(first + lane % kRowLanes + i / 2 * kRowLanes, row_packs - 1);
        turn.codes[i / 2][i % 2] = own_codes[i % 2][pack];
        factors[i / 2][i % 2] = own_scales[i % 2][pack / (Block / kCodes)];
      }
    };
    fetch(sub_group * kTurnPacks);
    float sums[2] = {};
#pragma nounroll
    for (int first = sub_group * kTurnPacks; first < row_packs; first += kStride) {
      float dots[2][2];
      multiply(lane, turn, x, first + lane % kRowLanes, row_packs, decode, dots);
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i % 2] += dots[i / 2][i % 2] * scale_value(factors[i / 2][i % 2]);
      if (first + kStride < row_packs) fetch(first + kStride);
    }

#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const float sum = packs::over_lanes<kRowLanes>(team.place.get_sub_group(), sums[r], packs::Sum());
      if (lane % kRowLanes == 0) team.slots[sub_group * kRows + lane / kRowLanes + r * 8] = sum;
    }
    sycl::group_barrier(team.place.get_group());
    if (item >= kRows || first_row + item >= n) return;
    float total = 0.0f;
#pragma unroll
    for (int i = 0; i < SubGroups; ++i) total += team.slots[i * kRows + item];
    y[first_row + item] = static_cast<Bf16>(total);
  });
}

}  // namespace pairs
