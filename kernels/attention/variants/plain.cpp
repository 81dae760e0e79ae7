// SPDX-License-Identifier: MIT
// One work-item per query and head, with a running maximum and sums that are relative to it.
#include <cstdint>
#include <limits>
#include <sycl/sycl.hpp>

constexpr int kLongestHead = 128;

template <class T>
void attention(sycl::queue& q, const T* query, const T* key, const T* value, T* out, std::int64_t q_len,
               std::int64_t kv_len, std::int64_t heads, std::int64_t kv_heads, std::int64_t head_dim) {
  q.parallel_for(sycl::range<1>(q_len * heads), [=](sycl::id<1> id) {
    const std::int64_t row = id[0], kv_head = row % heads / (heads / kv_heads),
                       visible = row / heads + kv_len - q_len + 1;
    const float scale = sycl::rsqrt(static_cast<float>(head_dim));
    float peak = std::numeric_limits<float>::lowest(), total = 0.0f, sums[kLongestHead] = {};
    for (std::int64_t j = 0; j < visible; ++j) {
      const std::int64_t at = (j * kv_heads + kv_head) * head_dim;
      float score = 0.0f;
      for (int d = 0; d < head_dim; ++d)
        score += static_cast<float>(query[row * head_dim + d]) * static_cast<float>(key[at + d]);
      score *= scale;
      const float new_peak = sycl::fmax(peak, score);
      const float fade = sycl::exp(peak - new_peak), share = sycl::exp(score - new_peak);
      peak = new_peak;
      total = total * fade + share;
      for (int d = 0; d < head_dim; ++d) sums[d] = sums[d] * fade + share * static_cast<float>(value[at + d]);
    }
    for (int d = 0; d < head_dim; ++d) out[row * head_dim + d] = static_cast<T>(sums[d] / total);
  });
}
