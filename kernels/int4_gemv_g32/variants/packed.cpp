// SPDX-License-Identifier: MIT
// A nibble becomes a float without a conversion: it is masked into the mantissa of a power of two, at the place that
// counts ones, and that power is subtracted again.
#include "../../common/gemv_packs.hpp"

constexpr int kWorkGroup = 64;
constexpr int kRows = 4;

template <class T>
void int4_gemv_g32(sycl::queue& q, const std::uint8_t* packed, const T* scales, const T* x, T* y, std::int64_t n,
                   std::int64_t k) {
  const auto decode = [](std::uint32_t word, int nibble) {
    const int place = nibble % 4 * 4;
    const float power = 1 << (23 - place);
    const std::uint32_t code = (nibble < 4 ? word : word >> 16) & 15u << place;
    return sycl::bit_cast<float>(sycl::bit_cast<std::uint32_t>(power) | code) - (power + 8);
  };
  packs::nibble_gemv<kWorkGroup, kRows, 32>(q, packed, scales, x, y, n, k, decode,
                                            [](T scale) { return static_cast<float>(scale); });
}
