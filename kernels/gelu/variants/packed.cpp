// SPDX-License-Identifier: MIT
// kPacks 16-byte loads per work-item, and a polynomial with one exponential in place of erf.
#include "../../common/packs.hpp"

constexpr int kWorkGroup = 256;
constexpr int kPacks = 2;

template <class T>
void gelu(sycl::queue& q, const T* x, T* out, std::int64_t rows, std::int64_t dim) {
  const auto activate = [=](auto share, std::int64_t start) {
    const auto values = share.load(x + start);
    share.store(out + start,
                [&](int i) { return curves::gelu<T>(values[i], [](float power) { return packs::exp<T>(power); }); });
  };
  packs::for_elements<T, kWorkGroup, kPacks>(q, rows * dim, activate, x, out);
}
