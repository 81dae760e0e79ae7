// SPDX-License-Identifier: MIT
// A small call waits mostly for its own instructions. So a work-item turns just two pairs, with no loop and 32-bit
// indices, and the grid's three dimensions spare it a division.
#include "../../common/packs.hpp"

constexpr int kHeads = 4;

template <class T, bool Aligned>
struct alignas((1 + Aligned) * sizeof(T)) Two {
  T at[2];
};

template <class T>
void rope(sycl::queue& q, const T* x, const float* cos, const float* sin, T* out, std::int64_t tokens,
          std::int64_t heads, std::int64_t head_dim) {
  constexpr int kColumns = 32;
  const unsigned half = head_dim / 4, count = heads;
  const sycl::range<3> items(1, kHeads, kColumns);
  const sycl::range<3> groups((half + kColumns - 1) / kColumns, (heads + kHeads - 1) / kHeads, tokens);
  const auto launch = [&](auto aligned) {
    using Values = Two<T, aligned()>;
    using Angles = Two<float, aligned()>;
    q.parallel_for(sycl::nd_range<3>(groups * items, items), [=](sycl::nd_item<3> item) {
      const unsigned token = item.get_group(2);
      const unsigned head = unsigned(item.get_group(1)) * kHeads + unsigned(item.get_local_id(1));
      const unsigned column = unsigned(item.get_group(0)) * kColumns + unsigned(item.get_local_id(2));
      if (column >= half || head >= count) return;
      const unsigned angle = token * half + column, low = (token * count + head) * 2 * half + column, high = low + half;
      const Values first = reinterpret_cast<const Values*>(x)[low], second = reinterpret_cast<const Values*>(x)[high];
      const Angles cosines = reinterpret_cast<const Angles*>(cos)[angle];
      const Angles sines = reinterpret_cast<const Angles*>(sin)[angle];
      Values lower, upper;
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const float a = first.at[i], b = second.at[i];
        lower.at[i] = a * cosines.at[i] - b * sines.at[i], upper.at[i] = b * cosines.at[i] + a * sines.at[i];
      }
      reinterpret_cast<Values*>(out)[low] = lower, reinterpret_cast<Values*>(out)[high] = upper;
    });
  };
  packs::by_alignment(0, launch, x, cos, sin, out);
}
