// SPDX-License-Identifier: MIT
// kPacks 16-byte loads of each input per work-item.
#include "../../common/packs.hpp"

constexpr int kWorkGroup = 256;
constexpr int kPacks = 2;

template <class T>
void silu_mul(sycl::queue& q, const T* gate, const T* up, T* out, std::int64_t rows, std::int64_t dim) {
  const auto activate = [=](auto share, std::int64_t start) {
    const auto gates = share.load(gate + start), factors = share.load(up + start);
    share.store(out + start,
                [&](int i) { return packs::divide<T>(gates[i], 1.0f + packs::exp<T>(-gates[i])) * factors[i]; });
  };
  packs::for_elements<T, kWorkGroup, kPacks>(q, rows * dim, activate, gate, up, out);
}
