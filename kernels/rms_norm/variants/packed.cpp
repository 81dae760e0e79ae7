// SPDX-License-Identifier: MIT
// One work-group per row, which it holds in registers. The weights are asked for before the reduction, so that a call
// with few rows waits for memory once.
#include "../../common/packs.hpp"

constexpr int kWorkGroup = 256;
constexpr int kPacks = 2;

template <class T>
void rms_norm(sycl::queue& q, const T* x, const T* weight, T* out, std::int64_t rows, std::int64_t dim, float eps) {
  const auto normalize = [=](auto team, auto share, std::int64_t start) {
    const auto values = share.load(x + start), weights = share.load(weight);
    float squares = 0.0f;
    share.each([&](int i) { squares += values[i] * values[i]; });
    const float scale = sycl::rsqrt(team.reduce(squares, packs::Sum()) / share.size + eps);
    share.store(out + start, [&](int i) { return values[i] * scale * weights[i]; });
  };
  packs::for_rows<T, kWorkGroup, kPacks>(q, rows, dim, normalize, x, weight, out);
}
