// SPDX-License-Identifier: MIT
// One thread per tile of D. It copies slices of A and B into its cache as floats, whatever their layout, and keeps
// kRows x kVectors vectors of sums in registers while it runs down a slice.
#include "../../common/wide.hpp"

constexpr int kRows = 8;
constexpr int kVectors = 2;
constexpr int kTileColumns = 128;

using wide::Floats, wide::kLanes;
constexpr int kTileRows = 256 / kRows * kRows, kDepth = 128;
// The padding keeps a column's cache lines out of each other's sets.
constexpr int kPitchA = kDepth + kLanes, kPitchB = kTileColumns + kLanes;

using Eight = float __attribute__((ext_vector_type(8), aligned(4), may_alias));

// Eight runs of kLanes elements, `stride` apart, become kLanes runs of eight. Each pass interleaves pairs of runs.
template <class T, int Pitch>
[[gnu::always_inline]] inline void transpose(const T* from, std::int64_t stride, float (*to)[Pitch], int column) {
  Floats runs[8], pairs[8];
#pragma unroll
  for (int i = 0; i < 8; ++i) runs[i] = wide::load(from + i * stride);
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    pairs[i] = __builtin_shufflevector(runs[i], runs[i + 1], 0, 16, 1, 17, 4, 20, 5, 21, 8, 24, 9, 25, 12, 28, 13, 29);
    pairs[i + 1] =
        __builtin_shufflevector(runs[i], runs[i + 1], 2, 18, 3, 19, 6, 22, 7, 23, 10, 26, 11, 27, 14, 30, 15, 31);
  }
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    const Floats left = pairs[i / 4 * 4 + i / 2 % 2], right = pairs[i / 4 * 4 + i / 2 % 2 + 2];
    runs[i] = __builtin_shufflevector(left, right, 0, 1, 16, 17, 4, 5, 20, 21, 8, 9, 24, 25, 12, 13, 28, 29);
    runs[i + 1] = __builtin_shufflevector(left, right, 2, 3, 18, 19, 6, 7, 22, 23, 10, 11, 26, 27, 14, 15, 30, 31);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const auto put = [&](int row, Eight values) { *reinterpret_cast<Eight*>(&to[row][column]) = values; };
    put(i, __builtin_shufflevector(runs[i], runs[i + 4], 0, 1, 2, 3, 16, 17, 18, 19));
    put(i + 4, __builtin_shufflevector(runs[i], runs[i + 4], 4, 5, 6, 7, 20, 21, 22, 23));
    put(i + 8, __builtin_shufflevector(runs[i], runs[i + 4], 8, 9, 10, 11, 24, 25, 26, 27));
    put(i + 12, __builtin_shufflevector(runs[i], runs[i + 4], 12, 13, 14, 15, 28, 29, 30, 31));
  }
}

// A part of a matrix, whose rows are its columns in memory if it is transposed.
template <class T>
struct Part {
  const T* first;
  std::int64_t stride;
  bool transposed;
  int rows, columns;

  // Pads with zeros to multiples of RowStep and ColumnStep.
  template <int RowStep, int ColumnStep, int Pitch>
  void copy(float (*to)[Pitch]) const {
    const int whole_rows = transposed ? rows / kLanes * kLanes : 0, whole_columns = columns / kLanes * kLanes;
    for (int r = 0; r < (rows + RowStep - 1) / RowStep * RowStep; ++r) {
      int s = r < whole_rows ? whole_columns : 0;
      for (; !transposed && r < rows && s < whole_columns; s += kLanes)
        wide::store(&to[r][s], wide::load(first + r * stride + s));
      for (; s < (columns + ColumnStep - 1) / ColumnStep * ColumnStep; ++s)
        to[r][s] =
            r < rows && s < columns ? static_cast<float>(first[transposed ? s * stride + r : r * stride + s]) : 0.0f;
    }
    for (int s = 0; s < whole_columns; s += 8) {
      for (int r = 0; r < whole_rows; r += kLanes) transpose(first + s * stride + r, stride, to + r, s);
    }
  }
};

template <class T>
Part<T> part(const T* matrix, bool transposed, std::int64_t height, std::int64_t width, std::int64_t row,
             std::int64_t column, int rows, int columns) {
  const T* first = transposed ? matrix + column * height + row : matrix + row * width + column;
  return {first, transposed ? height : width, transposed, rows, columns};
}

[[gnu::always_inline]] inline void accumulate(const float (*left)[kPitchA], const float* right, int depth, float* tile,
                                              bool is_first) {
  Floats sums[kRows * kVectors];
#pragma unroll
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = 0.0f;
#pragma unroll 4
  for (int j = 0; j < depth; ++j) {
#pragma unroll
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i] += left[i / kVectors][j] * wide::load(right + j * kPitchB + i % kVectors * kLanes);
  }
#pragma unroll
  for (int i = 0; i < kRows * kVectors; ++i) {
    float* at = tile + i / kVectors * kTileColumns + i % kVectors * kLanes;
    wide::store(at, is_first ? sums[i] : sums[i] + wide::load(at));
  }
}

template <class T>
void gemm(sycl::queue& q, const T* a, const T* b, const T* c, const T* bias, T* d, std::int64_t m, std::int64_t n,
          std::int64_t k, bool trans_a, bool trans_b, int activation, float alpha, float beta) {
  const std::int64_t across = (n + kTileColumns - 1) / kTileColumns, down = (m + kTileRows - 1) / kTileRows;
  wide::for_tasks(q, down * across, [=](std::int64_t task) {
    const auto at_most = [](int limit, std::int64_t size) { return size < limit ? static_cast<int>(size) : limit; };
    const std::int64_t first_row = task / across * kTileRows, first_column = task % across * kTileColumns;
    const int rows = at_most(kTileRows, m - first_row), columns = at_most(kTileColumns, n - first_column);
    alignas(Floats) float left[kTileRows][kPitchA], right[kDepth][kPitchB], tile[kTileRows][kTileColumns];

    for (std::int64_t done = 0; done < k; done += kDepth) {
      const int depth = at_most(kDepth, k - done);
      part(a, trans_a, m, k, first_row, done, rows, depth).template copy<kRows, kLanes>(left);
      part(b, trans_b, k, n, done, first_column, depth, columns).template copy<1, kVectors * kLanes>(right);
      for (int s = 0; s < columns; s += kVectors * kLanes) {
        for (int r = 0; r < rows; r += kRows) accumulate(left + r, &right[0][s], depth, &tile[r][s], done == 0);
      }
    }

    for (int r = 0; r < rows; ++r) {
      wide::for_vectors(0, columns, [&](std::int64_t s, int count) {
        const std::int64_t at = (first_row + r) * n + first_column + s;
        const Floats addends = beta == 0.0f ? Floats(0.0f) : beta * wide::load(c + at, count);
        Floats values = alpha * wide::load(&tile[r][s]) + addends + wide::load(bias + first_column + s, count);
        if (activation == 1) values = values < 0.0f ? Floats(0.0f) : values;
        if (activation == 2) values = curves::gelu<T>(values, [](Floats power) { return wide::exp<T>(power); });
        wide::store(d + at, values, count);
      });
    }
  });
}
