// SPDX-License-Identifier: MIT
// A work-group of kSide x kSide work-items stages slices of A and B in local memory, converted to float once, and each
// work-item accumulates kBlock x kBlock elements of D in registers.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kSide = 16;
constexpr int kBlock = 4;
constexpr int kDepth = 16;

constexpr int kTile = kSide * kBlock;
// The padding spreads a transposing store over the banks of local memory.
constexpr int kPitch = kTile + 4;

inline float activate(float value, int activation) {
  if (activation == 1) return value < 0.0f ? 0.0f : value;
  if (activation == 2) return 0.5f * value * (1.0f + sycl::erf(value * 0.70710678f));
  return value;
}

// An operand as a matrix of `extent` x `depth`, where the product sums over the depth.
template <class T>
struct Operand {
  const T* data;
  std::int64_t extent;
  std::int64_t depth;
  bool depth_is_contiguous;

  // Neighbouring work-items read neighbouring addresses in either layout. Past the edges the slice holds zeros.
  void stage(float* slice, std::int64_t first, std::int64_t first_depth, int item) const {
    for (int done = 0; done < kTile * kDepth; done += kSide * kSide) {
      const int index = done + item;
      const int across = depth_is_contiguous ? index / kDepth : index % kTile;
      const int down = depth_is_contiguous ? index % kDepth : index / kTile;
      const std::int64_t i = first + across, j = first_depth + down;
      const std::int64_t at = depth_is_contiguous ? i * depth + j : j * extent + i;
      slice[down * kPitch + across] = i < extent && j < depth ? static_cast<float>(data[at]) : 0.0f;
    }
  }
};

template <class T>
void gemm(sycl::queue& q, const T* a, const T* b, const T* c, const T* bias, T* d, std::int64_t m, std::int64_t n,
          std::int64_t k, bool trans_a, bool trans_b, int activation, float alpha, float beta) {
  static_assert(kBlock * kDepth % kSide == 0, "every work-item stages the same number of values");
  const Operand<T> left{a, m, k, !trans_a}, right{b, n, k, trans_b};
  const sycl::range<2> group(kSide, kSide), groups((m + kTile - 1) / kTile, (n + kTile - 1) / kTile);
  q.submit([&](sycl::handler& handler) {
    sycl::local_accessor<float> a_slice(kDepth * kPitch, handler), b_slice(kDepth * kPitch, handler);
    handler.parallel_for(sycl::nd_range<2>(groups * group, group), [=](sycl::nd_item<2> item) {
      const int y = item.get_local_id(0), x = item.get_local_id(1);
      const std::int64_t first_row = item.get_group(0) * kTile, first_column = item.get_group(1) * kTile;

      float sums[kBlock][kBlock] = {};
      for (std::int64_t first_depth = 0; first_depth < k; first_depth += kDepth) {
        left.stage(&a_slice[0], first_row, first_depth, y * kSide + x);
        right.stage(&b_slice[0], first_column, first_depth, y * kSide + x);
        sycl::group_barrier(item.get_group());
#pragma unroll 4
        for (int i = 0; i < kDepth; ++i) {
#pragma unroll
          for (int r = 0; r < kBlock; ++r) {
#pragma unroll
            for (int s = 0; s < kBlock; ++s) {
              sums[r][s] =
                  sycl::fma(a_slice[i * kPitch + y * kBlock + r], b_slice[i * kPitch + s * kSide + x], sums[r][s]);
            }
          }
        }
        sycl::group_barrier(item.get_group());
      }

      // The rolled loop below indexes a copy: indexing `sums` at run time would move it out of the registers.
      float products[kBlock * kBlock];
#pragma unroll
      for (int i = 0; i < kBlock * kBlock; ++i) products[i] = alpha * sums[i / kBlock][i % kBlock];
#pragma unroll 1
      for (int i = 0; i < kBlock * kBlock; ++i) {
        const std::int64_t row = first_row + y * kBlock + i / kBlock, column = first_column + i % kBlock * kSide + x;
        if (row >= m || column >= n) continue;
        const float addend = beta == 0.0f ? 0.0f : beta * static_cast<float>(c[row * n + column]);
        const float value = products[i] + addend + static_cast<float>(bias[column]);
        d[row * n + column] = static_cast<T>(activate(value, activation));
      }
    });
  });
}
