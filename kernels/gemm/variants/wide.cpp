// SPDX-License-Identifier: MIT
// One thread per tile of D. It copies slices of A and B into its cache as floats, whatever their layout, and keeps
// kRows x kVectors vectors of sums in registers while it runs down a slice.
#include "../../common/wide.hpp"

constexpr int kRows = 8;
constexpr int kVectors = 2;
constexpr int kTileColumns = 128;

using wide::Floats, wide::kLanes;
constexpr int kTileRows = 256, kDepth = 128;
// The padding keeps a column's cache lines out of each other's sets.
constexpr int kPitchA = kDepth + kLanes, kPitchB = kTileColumns + kLanes;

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
    for (int r = 0; r < (rows + RowStep - 1) / RowStep * RowStep; ++r) {
      for (int s = 0; s < (columns + ColumnStep - 1) / ColumnStep * ColumnStep; s += kLanes) {
        const bool is_copied = !transposed && r < rows && s < columns;
        wide::store(&to[r][s], is_copied ? wide::load(first + r * stride + s, columns - s) : Floats(0.0f));
      }
    }
    for (int s = 0; transposed && s < columns; ++s) {
#pragma unroll 4
      for (int r = 0; r < rows; ++r) to[r][s] = first[s * stride + r];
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
#pragma nounroll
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
