// SPDX-License-Identifier: MIT
// One thread takes 16 queries of the heads that share their keys, one in each lane, so the online softmax needs no
// reduction across lanes. Keys and values come kKeys at a time.
#include "../../common/wide.hpp"

constexpr int kKeys = 8;
constexpr int kLongestHead = 128;

template <class T>
void attention(sycl::queue& q, const T* query, const T* key, const T* value, T* out, std::int64_t q_len,
               std::int64_t kv_len, std::int64_t heads, std::int64_t kv_heads, std::int64_t head_dim) {
  using wide::Floats, wide::kLanes;
  const std::int64_t sharing = heads / kv_heads, rows = q_len * sharing, blocks = (rows + kLanes - 1) / kLanes;
  wide::for_tasks(q, blocks * kv_heads, [=](std::int64_t task) {
    const std::int64_t kv_head = task / blocks, first_row = task % blocks * kLanes;
    const float scale = sycl::rsqrt(static_cast<float>(head_dim));
    alignas(Floats) float across[kLongestHead][kLanes], keys[kKeys][kLongestHead], values[kKeys][kLongestHead];
    std::int64_t starts[kLanes];
    int last_visible[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      // Rows past the edge repeat the last one.
      const std::int64_t row = std::min(first_row + lane, rows - 1);
      starts[lane] = (row / sharing * heads + kv_head * sharing + row % sharing) * head_dim;
      last_visible[lane] = kv_len - q_len + row / sharing;
      for (int d = 0; d < head_dim; ++d) across[d][lane] = query[starts[lane] + d];
    }

    Floats peaks = -wide::kInfinity, totals = 0.0f, sums[kLongestHead];
    for (int d = 0; d < head_dim; ++d) sums[d] = 0.0f;
    const int last = last_visible[kLanes - 1];
    for (int first = 0; first <= last; first += kKeys) {
      for (int j = 0; j < kKeys; ++j) {
        const std::int64_t at = (std::min(first + j, last) * kv_heads + kv_head) * head_dim;
        for (int d = 0; d < head_dim; d += kLanes) {
          wide::store(&keys[j][d], wide::load(key + at + d));
          wide::store(&values[j][d], wide::load(value + at + d));
        }
      }
      Floats scores[kKeys] = {}, new_peaks = peaks;
      for (int d = 0; d < head_dim; ++d) {
#pragma unroll
        for (int j = 0; j < kKeys; ++j) scores[j] += wide::load(across[d]) * keys[j][d];
      }
#pragma unroll
      for (int j = 0; j < kKeys; ++j) {
        scores[j] = wide::load_raw<int>(last_visible) >= first + j ? scores[j] * scale : Floats(-wide::kInfinity);
        new_peaks = scores[j] > new_peaks ? scores[j] : new_peaks;
      }
      const Floats fade = wide::exp<T>(peaks - new_peaks);
      peaks = new_peaks;
      totals *= fade;
#pragma unroll
      for (int j = 0; j < kKeys; ++j) totals += scores[j] = wide::exp<T>(scores[j] - peaks);
      for (int d = 0; d < head_dim; ++d) {
        Floats sum = sums[d] * fade;
#pragma unroll
        for (int j = 0; j < kKeys; ++j) sum += scores[j] * values[j][d];
        sums[d] = sum;
      }
    }

    for (int d = 0; d < head_dim; ++d) wide::store(across[d], sums[d] / totals);
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int d = 0; d < head_dim; ++d) out[starts[lane] + d] = static_cast<T>(across[d][lane]);
    }
  });
}
