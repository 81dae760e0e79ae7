// SPDX-License-Identifier: MIT
// One integer product copies two codes to the sign's place in a pair of bf16, and to the place of the lowest exponent
// bits. That bf16 is the code's value over 2^126, the subnormal 0.5 included.
#include "../../common/gemv_pairs.hpp"

constexpr int kSubGroups = 4;

template <class T>
void mxfp4_gemv(sycl::queue& q, const std::uint8_t* packed, const std::uint8_t* scales, const T* x, T* y,
                std::int64_t n, std::int64_t k) {
  if constexpr (std::is_same_v<T, pairs::Bf16>) {
    const auto decode = [](std::uint32_t word, int i) {
      const int place = i % 2 * 4;
      const std::uint32_t copies = (word >> i / 2 * 8 & 0x000f000fu << place) * (0x1040u >> place);
      return pairs::fma(copies & 0x81c081c0u, 0x7e807e80u, 0x80008000u);
    };
    const auto scale_value = [](std::uint32_t exponent) { return sycl::bit_cast<float>(exponent << 23); };
    pairs::nibble_gemv<kSubGroups, 32>(q, packed, scales, x, y, n, k, decode, scale_value);
  } else {
    throw sycl::exception(sycl::errc::invalid, "this variant needs bf16");
  }
}
