// SPDX-License-Identifier: MIT
// The matrix engine multiplies one of kStages slices in local memory while the others arrive. A sub-group keeps a block
// of D in registers, and loads the next step's factors during this step's products. For 16-bit types only.
#include "../../common/pipelines.hpp"

constexpr int kTileRows = 64;
constexpr int kTileColumns = 64;
constexpr int kDepth = 32;
constexpr int kStages = 3;
constexpr int kWorkGroup = 128;
constexpr int kOwnColumns = 32;
constexpr int kRegisters = 256;

using matrices::kLanes, matrices::kStep, matrices::kStepRows, matrices::kWidth, packs::Pack, pipelines::kRun;
constexpr int kOwnRows = kTileRows * kTileColumns / kOwnColumns / (kWorkGroup / kLanes);
constexpr int kDown = kOwnRows / kStepRows, kAcross = kOwnColumns / kStep, kSteps = kDepth / kStep;

template <class T, bool TransB>
struct Staged {
  pipelines::Window<T, kTileRows, kDepth, kWorkGroup> left[kStages];
  pipelines::Window<T, TransB ? kTileColumns : kDepth, TransB ? kDepth : kTileColumns, kWorkGroup> right[kStages];
  // C arrives here during the products, and D leaves from here in whole rows.
  pipelines::Window<T, kTileRows, kTileColumns, kWorkGroup> tile;
  alignas(16) T bias[kTileColumns];
};

template <class T, bool TransB>
struct Factors {
  matrices::Left<T> left[kDown];
  matrices::Right<T, TransB> right[kAcross];

  template <class Left, class Right>
  [[gnu::always_inline]] void load(sycl::sub_group lanes, Left& lefts, Right& rights, int row, int column, int j) {
#pragma unroll
    for (int r = 0; r < kDown; ++r) matrices::load(lanes, left[r], lefts.at(row + r * kStepRows, j), lefts.kPitch);
#pragma unroll
    for (int s = 0; s < kAcross; ++s) {
      T* first = TransB ? rights.at(column + s * kStep, j) : rights.at(j, column + s * kStep);
      matrices::load(lanes, right[s], first, rights.kPitch);
    }
  }
};

// Turns one product's sums into their part of D, in place of C's.
template <int Activation, class T>
[[gnu::always_inline]] inline void finish(sycl::sub_group lanes, unsigned lane, matrices::Sums& sums, T* tile,
                                          int pitch, const T* bias, float alpha, float beta) {
  float values[kWidth];
  pipelines::each(lanes, sums, [&](int i, float& sum) { values[i] = sum; });
#pragma unroll
  for (int i = 0; i < kWidth; i += kRun) {
    const int row = pipelines::row_of(lane, pipelines::held_row(i)), column = pipelines::column_of(lane, i);
    const auto earlier = pipelines::Run<T>::load(tile + row * pitch + column);
    const auto offsets = pipelines::Run<T>::load(bias + column);
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      float& value = values[i + j];
      value = alpha * value + (beta * earlier[j] + offsets[j]);
      if (Activation == 1) value = value < 0.0f ? 0.0f : value;
      if (Activation == 2) value = curves::gelu<T>(value, [](float x) { return pipelines::exp2(x * 1.44269504f); });
    }
  }
  pipelines::put(lane, values, tile, pitch);
}

template <class T, bool TransB, bool Aligned>
void multiply(sycl::queue& q, const T* a, const T* b, const T* c, const T* bias, T* d, std::int64_t m, std::int64_t n,
              std::int64_t k, int activation, float alpha, float beta) {
  using Memory = Staged<T, TransB>;
  const std::uint32_t across = (n + kTileColumns - 1) / kTileColumns, down = (m + kTileRows - 1) / kTileRows;

  pipelines::for_groups<kWorkGroup, Memory, kRegisters>(
      q, std::int64_t{down} * across, [=](sycl::nd_item<1> place, Memory& memory) {
        const sycl::sub_group lanes = place.get_sub_group();
        const unsigned item = place.get_local_id(0), group = place.get_group(0), sub_group = item / kLanes;
        const int row = sub_group / (kTileColumns / kOwnColumns) * kOwnRows;
        const int column = sub_group % (kTileColumns / kOwnColumns) * kOwnColumns;
        const std::int64_t top = std::int64_t{group / across} * kTileRows,
                           start = std::int64_t{group % across} * kTileColumns;
        const int height = std::min<std::int64_t>(m - top, kTileRows),
                  width = std::min<std::int64_t>(n - start, kTileColumns);

        const T *left = a + top * k, *right = b + (TransB ? start * k : start);
        std::int64_t rest = k;
        const auto fetch = [&](int stage) __attribute__((always_inline)) {
          const int depth = rest < kDepth ? rest : kDepth;
          memory.left[stage].template fill<Aligned>(item, left, k, height, depth);
          memory.right[stage].template fill<Aligned>(item, right, TransB ? k : n, TransB ? width : depth,
                                                     TransB ? depth : width);
          left += kDepth, right += TransB ? kDepth : kDepth * n, rest -= kDepth;
        };
#pragma unroll
        for (int stage = 0; stage < kStages - 1; ++stage) fetch(stage), pipelines::end_stage();
        // With beta = 0, C counts as zeros whatever it holds.
        memory.tile.template fill<Aligned>(item, c + top * n + start, n, beta == 0.0f ? 0 : height, width);
        for (int s = item * kWidth; Aligned && s < kTileColumns; s += kWorkGroup * kWidth)
          pipelines::copy_pack(memory.bias + s, bias + start + s, s < width);
        for (int s = item; !Aligned && s < kTileColumns; s += kWorkGroup)
          memory.bias[s] = s < width ? bias[start + s] : T(0.0f);

        matrices::Sums sums[kDown * kAcross];
#pragma unroll
        for (auto& sum : sums) joint_matrix_fill(lanes, sum, 0.0f);
        Factors<T, TransB> factors[2];
        pipelines::await_stages<kStages - 2>(place);
        factors[0].load(lanes, memory.left[0], memory.right[0], row, column, 0);

        int reading = 0, writing = kStages - 1;
#pragma nounroll
        while (rest > (1 - kStages) * kDepth) {
#pragma unroll
          for (int step = 0; step < kSteps; ++step) {
            if (step == kSteps - 1) {
              pipelines::await_stages<kStages - 2>(place);
              writing = reading, reading = reading == kStages - 1 ? 0 : reading + 1;
            }
            factors[(step + 1) % 2].load(lanes, memory.left[reading], memory.right[reading], row, column,
                                         (step + 1) % kSteps * kStep);
            if (step == 0) fetch(writing), pipelines::end_stage();
#pragma unroll
            for (int i = 0; i < kDown * kAcross; ++i)
              joint_matrix_mad(lanes, sums[i], factors[step % 2].left[i / kAcross],
                               factors[step % 2].right[i % kAcross], sums[i]);
          }
        }

        pipelines::await_stages<0>(place);
        const auto finish_all = [&](auto kind) __attribute__((always_inline)) {
#pragma unroll
          for (int i = 0; i < kDown * kAcross; ++i) {
            const int s = column + i % kAcross * kStep;
            T* part = memory.tile.at(row + i / kAcross * kStepRows, s);
            finish<kind()>(lanes, item % kLanes, sums[i], part, memory.tile.kPitch, memory.bias + s, alpha, beta);
          }
        };
        if (activation == 0) finish_all(std::integral_constant<int, 0>());
        if (activation == 1) finish_all(std::integral_constant<int, 1>());
        if (activation == 2) finish_all(std::integral_constant<int, 2>());
        sycl::group_barrier(place.get_group());
        memory.tile.for_packs(item, [&](int r, int s, int) {
          T* to = d + (top + r) * n + start + s;
          if (Aligned && r < height && s < width) Pack<T>::load(memory.tile.at(r, s)).store(to);
#pragma nounroll
          for (int i = 0; !Aligned && r < height && i < kWidth && s + i < width; ++i) to[i] = *memory.tile.at(r, s + i);
        });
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
