// SPDX-License-Identifier: MIT
// One work-group per token. A work-item turns a 16-byte pack from each half of a head, or one pair where unaligned.
#include "../../common/packs.hpp"

constexpr int kWorkGroup = 256;

template <class T>
void turn_packs(const T* x, const float* cos, const float* sin, T* out, int half) {
  using Pack = packs::Pack<T>;
  const Pack first = Pack::load(x), second = Pack::load(x + half);
  packs::Pack<float> cosines[Pack::kWidth / 4], sines[Pack::kWidth / 4];
#pragma unroll
  for (int i = 0; i < Pack::kWidth / 4; ++i) {
    cosines[i] = packs::Pack<float>::load(cos + 4 * i);
    sines[i] = packs::Pack<float>::load(sin + 4 * i);
  }
  Pack::of([&](int i) { return first[i] * cosines[i / 4][i % 4] - second[i] * sines[i / 4][i % 4]; }).store(out);
  Pack::of([&](int i) { return second[i] * cosines[i / 4][i % 4] + first[i] * sines[i / 4][i % 4]; }).store(out + half);
}

template <class T>
void turn_pair(const T* x, const float* cos, const float* sin, T* out, int half) {
  const float first = x[0], second = x[half];
  out[0] = static_cast<T>(first * *cos - second * *sin);
  out[half] = static_cast<T>(second * *cos + first * *sin);
}

template <class T>
void rope(sycl::queue& q, const T* x, const float* cos, const float* sin, T* out, std::int64_t tokens,
          std::int64_t heads, std::int64_t head_dim) {
  const std::int64_t half = head_dim / 2;
  const auto launch = [&](auto aligned) {
    constexpr int kWidth = aligned() ? packs::Pack<T>::kWidth : 1;
    const std::uint32_t per_head = half / kWidth, per_token = heads * per_head;
    packs::for_teams<kWorkGroup>(q, tokens, [=](packs::Team<kWorkGroup> team) {
      for (std::uint32_t i = team.item(); i < per_token; i += kWorkGroup) {
        const std::uint32_t column = i % per_head * kWidth;
        const std::int64_t at = (team.group() * heads + i / per_head) * head_dim + column,
                           angle = team.group() * half + column;
        if constexpr (kWidth > 1) {
          turn_packs(x + at, cos + angle, sin + angle, out + at, half);
        } else {
          turn_pair(x + at, cos + angle, sin + angle, out + at, half);
        }
      }
    });
  };
  packs::by_alignment(half, launch, x, cos, sin, out);
}
