// SPDX-License-Identifier: MIT
// `packed` for rows that fill a work-group's registers exactly. With the length known to the compiler, no load, store
// or term of the variance needs a condition.
#include "../../common/packs.hpp"

constexpr int kWorkGroup = 256;
constexpr int kPacks = 2;

template <class T>
void layer_norm(sycl::queue& q, const T* x, const T* weight, const T* bias, T* out, std::int64_t rows, std::int64_t dim,
                float eps) {
  using namespace packs;
  constexpr int kLength = Share<T, kWorkGroup, kPacks, true>::kCapacity;
  if (dim != kLength) throw sycl::exception(sycl::errc::invalid, "this setting is for rows of another length");
  const auto normalize = [=](auto team, auto share, std::int64_t start) {
    share.size = kLength;
    __builtin_assume(share.item >= 0 && share.item < kWorkGroup);
    const auto values = share.load(x + start), weights = share.load(weight), offsets = share.load(bias);
    float sum = 0.0f;
    share.each([&](int i) { sum += values[i]; });
    const float mean = team.reduce(sum, Sum()) / kLength;

    float squares = 0.0f;
    share.each([&](int i) { squares += (values[i] - mean) * (values[i] - mean); });
    const float scale = sycl::rsqrt(team.reduce(squares, Sum()) / kLength + eps);
    share.store(out + start, [&](int i) { return (values[i] - mean) * scale * weights[i] + offsets[i]; });
  };
  for_rows<T, kWorkGroup, kPacks>(q, rows, dim, normalize, x, weight, bias, out);
}
