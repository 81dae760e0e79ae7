// SPDX-License-Identifier: MIT
// One thread per token, whose angles stay in the cache for all its heads.
#include "../../common/wide.hpp"

constexpr bool kStreaming = false;

template <class T>
void rope(sycl::queue& q, const T* x, const float* cos, const float* sin, T* out, std::int64_t tokens,
          std::int64_t heads, std::int64_t head_dim) {
  const std::int64_t half = head_dim / 2;
  wide::for_tasks(q, tokens, [=](std::int64_t token) {
    for (std::int64_t start = token * heads * head_dim; start < (token + 1) * heads * head_dim; start += head_dim) {
      wide::for_vectors(0, half, [&](std::int64_t i, int count) {
        const wide::Floats first = wide::load(x + start + i, count), second = wide::load(x + start + half + i, count);
        const wide::Floats cosines = wide::load(cos + token * half + i, count),
                           sines = wide::load(sin + token * half + i, count);
        wide::store<kStreaming>(out + start + i, first * cosines - second * sines, count);
        wide::store<kStreaming>(out + start + half + i, second * cosines + first * sines, count);
      });
    }
  });
}
