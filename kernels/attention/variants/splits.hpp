// SPDX-License-Identifier: MIT
// For GPUs. Few queries would leave the device idle, so their keys are split up and a second launch merges the results.
#pragma once
#include "../../common/packs.hpp"

namespace splits {

// The scratch argument's shape rests on these two.
constexpr int kFewQueries = 4, kMostSplits = 64;
constexpr float kLowest = std::numeric_limits<float>::lowest();

struct Sizes {
  std::int64_t q_len, kv_len, heads, kv_heads, splits;
};

inline Sizes plan(std::int64_t q_len, std::int64_t kv_len, std::int64_t heads, std::int64_t kv_heads,
                  int keys_per_split) {
  const std::int64_t wanted = (kv_len + keys_per_split - 1) / keys_per_split;
  return {q_len, kv_len, heads, kv_heads, q_len <= kFewQueries ? std::min<std::int64_t>(wanted, kMostSplits) : 1};
}

// `partials` holds, per row of the output and split: HeadDim sums, their peak, and the total of the weights.
template <class T, int HeadDim>
void merge(sycl::queue& q, const float* partials, T* out, std::int64_t rows, int splits) {
  packs::for_teams<HeadDim>(q, rows, [=](packs::Team<HeadDim> team) {
    const float* own = partials + team.group() * splits * (HeadDim + 2);
    const float peak = team.reduce(own[sycl::min(team.item(), splits - 1) * (HeadDim + 2) + HeadDim], packs::Max());
    float sum = 0.0f, total = 0.0f;
#pragma unroll 16
    for (int split = 0; split < splits; ++split) {
      const float* partial = own + split * (HeadDim + 2);
      const float fade = packs::exp<T>(partial[HeadDim] - peak);
      sum += fade * partial[team.item()];
      total += fade * partial[HeadDim + 1];
    }
    out[team.group() * HeadDim + team.item()] = static_cast<T>(sum / total);
  });
}

}  // namespace splits
