// SPDX-License-Identifier: MIT
// Explicit vectors, with one conversion of x for kRows rows.
#include "../../common/gemv_wide.hpp"

constexpr int kRows = 4;

template <class T>
void mxfp4_gemv(sycl::queue& q, const std::uint8_t* packed, const std::uint8_t* scales, const T* x, T* y,
                std::int64_t n, std::int64_t k) {
  const auto decode = [](wide::Ints codes) {
    constexpr int kHalf = 0x3f000000;  // the bits of 0.5f
    const wide::Ints size = codes & 7, normal = (size << 22) + kHalf;
    const wide::Ints bits = size > 1 ? normal : -size & kHalf;
    return __builtin_bit_cast(wide::Floats, bits | (codes & 8) << 28);
  };
  const auto scale_value = [](std::uint32_t exponent) { return sycl::bit_cast<float>(exponent << 23); };
  wide::nibble_gemv<kRows, 32>(q, packed, scales, x, y, n, k, decode, scale_value);
}
