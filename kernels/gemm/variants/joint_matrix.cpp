// SPDX-License-Identifier: MIT
// The matrix engine multiplies slices of A and B that a work-group has staged in local memory. The next slices are
// on their way into registers meanwhile. For 16-bit types only.
#include "../../common/matrices.hpp"

constexpr int kTile = 128;
constexpr int kDepth = 32;
constexpr int kWorkGroup = 256;
constexpr int kRegisters = 256;

using matrices::kLanes, matrices::kStep, matrices::kStepRows, matrices::kWidth, packs::Pack;

// A row-major matrix, with zeros past its edges. Aligned says that its rows are whole packs.
template <class T, bool Aligned>
struct Matrix {
  const T* first;
  std::int64_t height, width;

  [[gnu::always_inline]] Pack<T> pack_at(std::int64_t row, std::int64_t column) const {
    const T* from = first + row * width + column;
    if constexpr (Aligned) return row < height && column < width ? Pack<T>::load(from) : Pack<T>{};
    return Pack<T>::of([&](int i) { return row < height && column + i < width ? from[i] : T(0.0f); });
  }
};

template <class T>
[[gnu::always_inline]] inline void activate(float (&values)[kWidth], int activation) {
  if (activation == 2) {
#pragma unroll
    for (float& value : values) value = curves::gelu<T>(value, [](float power) { return packs::exp<T>(power); });
  } else if (activation == 1) {
#pragma unroll
    for (float& value : values) value = value < 0.0f ? 0.0f : value;
  }
}

template <class T, bool TransB, bool Aligned>
void multiply(sycl::queue& q, const T* a, const T* b, const T* c, const T* bias, T* d, std::int64_t m, std::int64_t n,
              std::int64_t k, int activation, float alpha, float beta) {
  using LeftSlice = matrices::Slice<T, kTile, kDepth, kWorkGroup>;
  using RightSlice = matrices::Slice<T, TransB ? kTile : kDepth, TransB ? kDepth : kTile, kWorkGroup>;
  struct alignas(32) Memory {
    T left[LeftSlice::kSize], right[RightSlice::kSize];
    float products[kWorkGroup * kWidth];
  };
  const Matrix<T, Aligned> lefts{a, m, k}, rights{b, TransB ? n : k, TransB ? k : n},
      addends{c, beta == 0.0f ? 0 : m, n}, offsets{bias, 1, n};
  const std::uint32_t across = (n + kTile - 1) / kTile, down = (m + kTile - 1) / kTile;

  matrices::for_groups<kWorkGroup, Memory, kRegisters>(q, down * across, [=](sycl::nd_item<1> place, Memory& memory) {
    // The sub-groups stand in two columns.
    constexpr int kDown = kTile / (kWorkGroup / kLanes / 2) / kStepRows, kAcross = kTile / 2 / kStep;
    const sycl::sub_group lanes = place.get_sub_group();
    const unsigned item = place.get_local_id(0), group = place.get_group(0), lane = item % kLanes;
    const int own_row = item / kLanes / 2 * kDown * kStepRows, own_column = item / kLanes % 2 * kAcross * kStep;
    const std::int64_t top = std::int64_t{group / across} * kTile, start = std::int64_t{group % across} * kTile;

    LeftSlice left{item};
    RightSlice right{item};
    const auto fetch = [&](std::int64_t done) __attribute__((always_inline)) {
      left.fetch([&](int r, int s) { return lefts.pack_at(top + r, done + s); });
      right.fetch(
          [&](int r, int s) { return rights.pack_at((TransB ? start : done) + r, (TransB ? done : start) + s); });
    };
    matrices::Sums sums[kDown * kAcross];
#pragma unroll
    for (auto& sum : sums) joint_matrix_fill(lanes, sum, 0.0f);

    fetch(0);
    for (std::int64_t done = 0; done < k; done += kDepth) {
      left.stage(memory.left);
      right.stage(memory.right);
      sycl::group_barrier(place.get_group());
      if (done + kDepth < k) fetch(done + kDepth);
#pragma unroll
      for (int j = 0; j < kDepth; j += kStep) {
        matrices::Left<T> factors[kDown];
#pragma unroll
        for (int r = 0; r < kDown; ++r)
          matrices::load(lanes, factors[r], memory.left + (own_row + r * kStepRows) * left.kPitch + j, left.kPitch);
#pragma unroll
        for (int s = 0; s < kAcross; ++s) {
          const int column = own_column + s * kStep;
          const int at = TransB ? column * right.kPitch + j : j * right.kPitch + column;
          matrices::Right<T, TransB> factor;
          matrices::load(lanes, factor, memory.right + at, right.kPitch);
#pragma unroll
          for (int r = 0; r < kDown; ++r)
            joint_matrix_mad(lanes, sums[r * kAcross + s], factors[r], factor, sums[r * kAcross + s]);
        }
      }
      sycl::group_barrier(place.get_group());
    }

#pragma unroll
    for (int r = 0; r < kDown; ++r) {
      const std::int64_t row = top + own_row + r * kStepRows + lane / 2, first = start + own_column + lane % 2 * kWidth;
      // All of a row's loads come before its stores, which might otherwise alias them.
      Pack<T> earlier[kAcross], biases[kAcross];
#pragma unroll
      for (int s = 0; s < kAcross; ++s)
        earlier[s] = addends.pack_at(row, first + s * kStep), biases[s] = offsets.pack_at(0, first + s * kStep);
#pragma unroll
      for (int s = 0; s < kAcross; ++s) {
        const std::int64_t column = first + s * kStep;
        float values[kWidth];
        matrices::unpack(lanes, sums[r * kAcross + s], memory.products + (item - lane) * kWidth, values);
#pragma unroll
        for (int i = 0; i < kWidth; ++i) values[i] = alpha * values[i] + beta * earlier[s][i] + biases[s][i];
        activate<T>(values, activation);
#pragma unroll
        for (int i = 0; i < kWidth; ++i)
          if (!Aligned && row < m && column + i < n) d[row * n + column + i] = static_cast<T>(values[i]);
        if (Aligned && row < m && column < n) Pack<T>::of([&](int i) { return values[i]; }).store(d + row * n + column);
      }
    }
  });
}

template <class T>
void gemm(sycl::queue& q, const T* a, const T* b, const T* c, const T* bias, T* d, std::int64_t m, std::int64_t n,
          std::int64_t k, bool trans_a, bool trans_b, int activation, float alpha, float beta) {
  if constexpr (sizeof(T) == 2) {
    const auto launch = [&](auto aligned) {
      (trans_b ? multiply<T, true, aligned()> : multiply<T, false, aligned()>)(q, a, b, c, bias, d, m, n, k, activation,
                                                                               alpha, beta);
    };
    if (!trans_a) return packs::by_alignment(n | k, launch, a, b, c, bias, d);
  }
  throw sycl::exception(sycl::errc::invalid, "this variant needs a 16-bit type, and A as it is");
}
