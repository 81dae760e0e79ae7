// SPDX-License-Identifier: MIT
// A code's sign, exponent and mantissa move to their places in an f16, two codes at a time. That f16 is the code's
// value over 2^14, the subnormal 0.5 included, and the scale makes up for the factor.
#include "../../common/gemv_packs.hpp"

constexpr int kWorkGroup = 128;
constexpr int kRows = 4;

template <class T>
void mxfp4_gemv(sycl::queue& q, const std::uint8_t* packed, const std::uint8_t* scales, const T* x, T* y,
                std::int64_t n, std::int64_t k) {
  const auto decode = [](std::uint32_t word, int nibble) -> float {
    const std::uint32_t raised = word << (12 - nibble % 4 * 4);
    const std::uint32_t halves = (raised & 0x80008000u) | (raised >> 3 & 0x0e000e00u);
    using Halves = _Float16 __attribute__((ext_vector_type(2)));
    return __builtin_bit_cast(Halves, halves)[nibble / 4];
  };
  const auto scale_value = [](std::uint32_t exponent) { return sycl::bit_cast<float>((exponent + 14) << 23); };
  packs::nibble_gemv<kWorkGroup, kRows, 32>(q, packed, scales, x, y, n, k, decode, scale_value);
}
