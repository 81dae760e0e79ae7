// SPDX-License-Identifier: MIT
// A sub-group takes kRows queries of the heads that share their keys, and 32 keys at a time, with an online softmax. A
// lane holds one key for the scores, and a slice of the head for the values.
#include "splits.hpp"

constexpr int kRows = 4;
constexpr int kKeysPerSplit = 64;

constexpr int kLanes = packs::kSubGroup;

template <class T, int HeadDim>
void attend(sycl::queue& q, const T* query, const T* key, const T* value, float* partials, splits::Sizes sizes) {
  constexpr int kWidth = packs::Pack<T>::kWidth, kSlice = HeadDim / kLanes;
  struct alignas(kSlice * sizeof(T)) Slice {
    T values[kSlice];
  };
  const int sharing = sizes.heads / sizes.kv_heads, rows = sizes.q_len * sharing, blocks = (rows + kRows - 1) / kRows;
  const int span = (sizes.kv_len + sizes.splits - 1) / sizes.splits, past = sizes.kv_len - sizes.q_len;
  const std::int64_t stride = sizes.kv_heads * HeadDim, groups = blocks * sizes.kv_heads * sizes.splits;
  packs::for_teams<kLanes, kRows*(HeadDim + kLanes)>(q, groups, [=](packs::Team<kLanes> team) {
    const sycl::sub_group lanes = team.place.get_sub_group();
    const int lane = team.item(), kv_head = team.group() % sizes.kv_heads, task = team.group() / sizes.kv_heads;
    // The last queries see most keys, so they start first.
    const int split = task / blocks, first_row = (blocks - 1 - task % blocks) * kRows;
    float* queries = team.slots;
    float* weights = team.slots + kRows * HeadDim;

    std::int64_t places[kRows];
    int visible[kRows];
    float peaks[kRows], totals[kRows] = {}, sums[kRows][kSlice] = {};
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      // Rows past the edge repeat the last one.
      const int row = sycl::min(first_row + r, rows - 1);
      places[r] = row / sharing * sizes.heads + kv_head * sharing + row % sharing;
      visible[r] = sycl::min(past + row / sharing + 1, (split + 1) * span);
      peaks[r] = splits::kLowest;
#pragma unroll
      for (int d = 0; d < HeadDim; d += kLanes) queries[r * HeadDim + d + lane] = query[places[r] * HeadDim + d + lane];
    }
    sycl::group_barrier(lanes);

    const int end = visible[kRows - 1];
    for (int first = split * span; first < end; first += kLanes) {
      const T* own_key = key + sycl::min(first + lane, end - 1) * stride + kv_head * HeadDim;
      float scores[kRows] = {};
#pragma unroll 4
      for (int d = 0; d < HeadDim; d += kWidth) {
        const auto pack = packs::Pack<T>::load(own_key + d);
#pragma unroll
        for (int i = 0; i < kRows * kWidth; i += 4) {
          const int r = i / kWidth;
          const auto four = packs::Pack<float>::load(queries + r * HeadDim + d + i % kWidth);
#pragma unroll
          for (int j = 0; j < 4; ++j) scores[r] += four[j] * pack[i % kWidth + j];
        }
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const float score =
            first + lane < visible[r] ? scores[r] * (HeadDim == 64 ? 0.125f : 0.0883883476f) : -packs::kInfinity;
        const float peak = sycl::fmax(peaks[r], packs::over_lanes(lanes, score, packs::Max()));
        const float fade = packs::exp<T>(peaks[r] - peak), weight = packs::exp<T>(score - peak);
        peaks[r] = peak;
        totals[r] = totals[r] * fade + weight;
        weights[lane * kRows + r] = weight;
#pragma unroll
        for (int d = 0; d < kSlice; ++d) sums[r][d] *= fade;
      }
      sycl::group_barrier(lanes);
#pragma unroll 8
      for (int j = 0; j < kLanes; ++j) {
        const Slice slice =
            reinterpret_cast<const Slice*>(value + sycl::min(first + j, end - 1) * stride + kv_head * HeadDim)[lane];
#pragma unroll
        for (int r = 0; r < kRows; r += 4) {
          const auto four = packs::Pack<float>::load(weights + j * kRows + r);
#pragma unroll
          for (int i = 0; i < 4 * kSlice; ++i)
            sums[r + i / kSlice][i % kSlice] += four[i / kSlice] * static_cast<float>(slice.values[i % kSlice]);
        }
      }
      sycl::group_barrier(lanes);
    }

#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      float* partial = partials + (places[r] * sizes.splits + split) * (HeadDim + 2);
      const float total = packs::over_lanes(lanes, totals[r], packs::Sum());
#pragma unroll
      for (int d = 0; d < kSlice; ++d) partial[lane * kSlice + d] = sums[r][d];
      if (lane == 0) partial[HeadDim] = peaks[r], partial[HeadDim + 1] = total;
    }
  });
}

template <class T>
void attention(sycl::queue& q, const T* query, const T* key, const T* value, T* out, float* partials,
               std::int64_t q_len, std::int64_t kv_len, std::int64_t heads, std::int64_t kv_heads,
               std::int64_t head_dim) {
  const splits::Sizes sizes = splits::plan(q_len, kv_len, heads, kv_heads, kKeysPerSplit);
  (head_dim == 64 ? attend<T, 64> : attend<T, 128>)(q, query, key, value, partials, sizes);
  (head_dim == 64 ? splits::merge<T, 64> : splits::merge<T, 128>)(q, partials, out, q_len * heads, sizes.splits);
}
