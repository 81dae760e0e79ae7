// SPDX-License-Identifier: MIT
// Explicit vectors, with one conversion of x for kRows rows.
#include "../../common/gemv_wide.hpp"

constexpr int kRows = 4;

template <class T>
void mxfp4_gemv(sycl::queue& q, const std::uint8_t* packed, const std::uint8_t* scales, const T* x, T* y,
                std::int64_t n, std::int64_t k) {
  // A code's bits, moved into an f16, make 2^-14 of its value. The CPU converts 0.5, which is subnormal there, too.
  const auto decode = [](wide::Ints codes) {
    using Shorts = wide::Vector<std::int16_t>;
    const auto highest = __builtin_bit_cast(Shorts, __builtin_convertvector(codes, wide::Vector<std::uint16_t>) << 12);
    const Shorts bits = highest >> 3 & static_cast<std::int16_t>(0x8e00);
    return __builtin_convertvector(__builtin_bit_cast(wide::Vector<_Float16>, bits), wide::Floats);
  };
  const auto scale_value = [](std::uint32_t exponent) { return sycl::bit_cast<float>((exponent + 14) << 23); };
  wide::nibble_gemv<kRows, 32>(q, packed, scales, x, y, n, k, decode, scale_value);
}
