// SPDX-License-Identifier: MIT
// One work-group per row, which it holds in registers. The variance is taken about the mean, so nothing cancels.
#include "../../common/packs.hpp"

constexpr int kWorkGroup = 256;
constexpr int kPacks = 2;

template <class T>
void layer_norm(sycl::queue& q, const T* x, const T* weight, const T* bias, T* out, std::int64_t rows, std::int64_t dim,
                float eps) {
  const auto normalize = [=](auto team, auto share, std::int64_t start) {
    const auto values = share.load(x + start), weights = share.load(weight), offsets = share.load(bias);
    float sum = 0.0f;
    share.each([&](int i) { sum += values[i]; });
    const float mean = team.reduce(sum, packs::Sum()) / share.size;

    float squares = 0.0f;
    share.each([&](int i) {
      if (share.has(i)) squares += (values[i] - mean) * (values[i] - mean);
    });
    const float scale = sycl::rsqrt(packs::divide<T>(team.reduce(squares, packs::Sum()), share.size) + eps);
    share.store(out + start, [&](int i) { return (values[i] - mean) * scale * weights[i] + offsets[i]; });
  };
  packs::for_rows<T, kWorkGroup, kPacks>(q, rows, dim, normalize, x, weight, bias, out);
}
