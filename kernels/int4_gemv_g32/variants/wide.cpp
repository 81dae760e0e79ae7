// SPDX-License-Identifier: MIT
// Explicit vectors, with one conversion of x for kRows rows.
#include "../../common/gemv_wide.hpp"

constexpr int kRows = 4;

template <class T>
void int4_gemv_g32(sycl::queue& q, const std::uint8_t* packed, const T* scales, const T* x, T* y, std::int64_t n,
                   std::int64_t k) {
  const auto decode = [](wide::Ints codes) { return __builtin_convertvector(codes - 8, wide::Floats); };
  wide::nibble_gemv<kRows, 32>(q, packed, scales, x, y, n, k, decode,
                               [](T scale) { return static_cast<float>(scale); });
}
