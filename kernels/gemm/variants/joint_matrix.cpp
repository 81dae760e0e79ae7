// SPDX-License-Identifier: MIT
// The matrix engine multiplies slices of A and B that a work-group has staged in local memory. The next slices are
// on their way into registers meanwhile. For 16-bit types only.
#include "../../common/packs.hpp"

constexpr int kTile = 128;
constexpr int kDepth = 32;

// One multiplication is kStepRows x 16 x 16: NVIDIA's tensor cores, or Intel's XMX from Xe2 and Max on.
#ifdef __NVPTX__
constexpr int kLanes = 32, kStepRows = 16;
#else
constexpr int kLanes = 16, kStepRows = 8;
#endif
constexpr int kStep = 16, kItems = 256;
// The sub-groups stand in two columns.
constexpr int kOwnRows = kTile / (kItems / kLanes / 2), kOwnColumns = kTile / 2;

// Rows x Columns elements of a row-major matrix, with zeros past its edges.
template <class T, int Rows, int Columns>
struct Slice {
  // The padding spreads a column over the banks of local memory.
  static constexpr int kWidth = packs::Pack<T>::kWidth, kPitch = Columns + kWidth, kSize = Rows * kPitch;
  static constexpr int kPacks = Rows * Columns / kWidth / kItems;
  const T* matrix;
  std::int64_t height, width;
  packs::Pack<T> held[kPacks];

  [[gnu::always_inline]] void fetch(std::int64_t first_row, std::int64_t first_column, int item) {
    const bool aligned = (reinterpret_cast<std::uintptr_t>(matrix) | width * sizeof(T)) % 16 == 0;
#pragma unroll
    for (int slot = 0; slot < kPacks; ++slot) {
      const unsigned at = (slot * kItems + item) * kWidth;
      const std::int64_t row = first_row + at / Columns, column = first_column + at % Columns;
      if (aligned && row < height && column < width) {
        held[slot] = packs::Pack<T>::load(matrix + row * width + column);
      } else {
        held[slot] = packs::Pack<T>::of(
            [&](int i) { return row < height && column + i < width ? matrix[row * width + column + i] : T(0.0f); });
      }
    }
  }

  [[gnu::always_inline]] void stage(T* staged, int item) const {
#pragma unroll
    for (int slot = 0; slot < kPacks; ++slot) {
      const unsigned at = (slot * kItems + item) * kWidth;
      held[slot].store(staged + at / Columns * kPitch + at % Columns);
    }
  }
};

template <class Element>
auto in_local_memory(Element* pointer) {
  return sycl::address_space_cast<sycl::access::address_space::local_space, sycl::access::decorated::no>(pointer);
}

template <class T, bool TransB>
void multiply(sycl::queue& q, const T* a, const T* b, const T* c, const T* bias, T* d, std::int64_t m, std::int64_t n,
              std::int64_t k, int activation, float alpha, float beta) {
  namespace mx = sycl::ext::oneapi::experimental::matrix;
  using Left = Slice<T, kTile, kDepth>;
  using Right = Slice<T, TransB ? kTile : kDepth, TransB ? kDepth : kTile>;
  constexpr mx::layout kRightLayout = TransB ? mx::layout::col_major : mx::layout::row_major;
  constexpr int kDown = kOwnRows / kStepRows, kAcross = kOwnColumns / kStep;
  // The sums leave through the same memory, one step's worth per sub-group.
  constexpr int kBytes = std::max<int>((Left::kSize + Right::kSize) * sizeof(T), kItems * 8 * sizeof(float));
  struct alignas(32) Line {
    char bytes[32];
  };
  const std::int64_t across = (n + kTile - 1) / kTile, down = (m + kTile - 1) / kTile;

  q.submit([&](sycl::handler& handler) {
    sycl::local_accessor<Line> memory(kBytes / sizeof(Line), handler);
    const sycl::nd_range<1> grid(down * across * kItems, kItems);
    handler.parallel_for(grid, [=](sycl::nd_item<1> place) [[sycl::reqd_sub_group_size(kLanes)]] {
      const sycl::sub_group lanes = place.get_sub_group();
      const int item = place.get_local_id(0), own_row = item / kLanes / 2 * kOwnRows,
                own_column = item / kLanes % 2 * kOwnColumns;
      const std::int64_t first_row = place.get_group(0) / across * kTile,
                         first_column = place.get_group(0) % across * kTile;
      T* staged_left = reinterpret_cast<T*>(&memory[0]);
      T* staged_right = staged_left + Left::kSize;

      Left left{a, m, k};
      Right right{b, TransB ? n : k, TransB ? k : n};
      const auto fetch = [&](std::int64_t done) __attribute__((always_inline)) {
        left.fetch(first_row, done, item);
        right.fetch(TransB ? first_column : done, TransB ? done : first_column, item);
      };
      mx::joint_matrix<sycl::sub_group, float, mx::use::accumulator, kStepRows, kStep> sums[kDown * kAcross];
#pragma unroll
      for (auto& sum : sums) mx::joint_matrix_fill(lanes, sum, 0.0f);

      fetch(0);
      for (std::int64_t done = 0; done < k; done += kDepth) {
        left.stage(staged_left, item);
        right.stage(staged_right, item);
        sycl::group_barrier(place.get_group());
        if (done + kDepth < k) fetch(done + kDepth);
#pragma unroll
        for (int j = 0; j < kDepth; j += kStep) {
          mx::joint_matrix<sycl::sub_group, T, mx::use::a, kStepRows, kStep, mx::layout::row_major> lefts[kDown];
#pragma unroll
          for (int r = 0; r < kDown; ++r) {
            mx::joint_matrix_load(lanes, lefts[r],
                                  in_local_memory(staged_left + (own_row + r * kStepRows) * Left::kPitch + j),
                                  Left::kPitch);
          }
#pragma unroll
          for (int s = 0; s < kAcross; ++s) {
            const int column = own_column + s * kStep;
            const int at = TransB ? column * Right::kPitch + j : j * Right::kPitch + column;
            mx::joint_matrix<sycl::sub_group, T, mx::use::b, kStep, kStep, kRightLayout> factor;
            mx::joint_matrix_load(lanes, factor, in_local_memory(staged_right + at), Right::kPitch);
#pragma unroll
            for (int r = 0; r < kDown; ++r)
              mx::joint_matrix_mad(lanes, sums[r * kAcross + s], lefts[r], factor, sums[r * kAcross + s]);
          }
        }
        sycl::group_barrier(place.get_group());
      }

      float* products = reinterpret_cast<float*>(&memory[0]) + item / kLanes * kStepRows * kStep;
#pragma unroll
      for (int step = 0; step < kDown * kAcross; ++step) {
        mx::joint_matrix_store(lanes, sums[step], in_local_memory(products), kStep, mx::layout::row_major);
        sycl::group_barrier(lanes);
        const std::int64_t top = first_row + own_row + step / kAcross * kStepRows + item % kLanes / kStep;
        const std::int64_t column = first_column + own_column + step % kAcross * kStep + item % kStep;
        // All of a lane's loads come before its stores, which might otherwise alias them.
        float values[8];
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const std::int64_t row = std::min(top + i * (kLanes / kStep), m - 1), within = std::min(column, n - 1);
          values[i] = alpha * products[i * kLanes + item % kLanes] + beta * static_cast<float>(c[row * n + within]) +
                      static_cast<float>(bias[within]);
        }
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const std::int64_t row = top + i * (kLanes / kStep);
          if (activation == 1) values[i] = sycl::fmax(values[i], 0.0f);
          if (activation == 2) values[i] = curves::gelu<T>(values[i], [](float power) { return packs::exp<T>(power); });
          if (row < m && column < n) d[row * n + column] = static_cast<T>(values[i]);
        }
        sycl::group_barrier(lanes);
      }
    });
  });
}

template <class T>
void gemm(sycl::queue& q, const T* a, const T* b, const T* c, const T* bias, T* d, std::int64_t m, std::int64_t n,
          std::int64_t k, bool trans_a, bool trans_b, int activation, float alpha, float beta) {
  if constexpr (sizeof(T) == 2) {
    if (!trans_a)
      return (trans_b ? multiply<T, true> : multiply<T, false>)(q, a, b, c, bias, d, m, n, k, activation, alpha, beta);
  }
  throw sycl::exception(sycl::errc::invalid, "this variant needs a 16-bit type, and A as it is");
}
