// SPDX-License-Identifier: MIT
// One work-group per row, which it holds in registers. The new residual is on its way out during the reduction.
#include "../../common/packs.hpp"

constexpr int kWorkGroup = 256;
constexpr int kPacks = 2;

template <class T>
void fused_add_rms_norm(sycl::queue& q, T* x, T* residual, const T* weight, std::int64_t rows, std::int64_t dim,
                        float eps) {
  const auto normalize = [=](auto team, auto share, std::int64_t start) {
    const auto values = share.load(x + start), earlier = share.load(residual + start), weights = share.load(weight);
    const auto total = [&](int i) { return values[i] + earlier[i]; };
    share.store(residual + start, total);
    float squares = 0.0f;
    share.each([&](int i) { squares += total(i) * total(i); });
    const float scale = sycl::rsqrt(team.reduce(squares, packs::Sum()) / share.size + eps);
    share.store(x + start, [&](int i) { return total(i) * scale * weights[i]; });
  };
  packs::for_rows<T, kWorkGroup, kPacks>(q, rows, dim, normalize, x, residual, weight);
}
