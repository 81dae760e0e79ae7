// SPDX-License-Identifier: MIT
// One work-group per row, which it holds in registers: one read and one exponential per element.
#include "../../common/packs.hpp"

constexpr int kWorkGroup = 256;
constexpr int kPacks = 2;

template <class T>
void softmax(sycl::queue& q, const T* x, T* out, std::int64_t rows, std::int64_t dim) {
  const auto normalize = [=](auto team, auto share, std::int64_t start) {
    const auto values = share.load(x + start, -packs::kInfinity);
    float peak = -packs::kInfinity;
    share.each([&](int i) { peak = sycl::fmax(peak, values[i]); });
    peak = team.reduce(peak, packs::Max());

    float exponentials[decltype(share)::kCount], sum = 0.0f;
    share.each([&](int i) { sum += exponentials[i] = packs::exp<T>(values[i] - peak); });
    const float scale = packs::divide<T>(1.0f, team.reduce(sum, packs::Sum()));
    share.store(out + start, [&](int i) { return exponentials[i] * scale; });
  };
  packs::for_rows<T, kWorkGroup, kPacks>(q, rows, dim, normalize, x, out);
}
