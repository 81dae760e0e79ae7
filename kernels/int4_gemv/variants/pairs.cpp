// SPDX-License-Identifier: MIT
// Two nibbles that are masked where they lie are a pair of tiny bf16. One multiply-add makes them (code - 8) / 64, and
// the scale makes up for the factor.
#include "../../common/gemv_pairs.hpp"

constexpr int kSubGroups = 4;

template <class T>
void int4_gemv(sycl::queue& q, const std::uint8_t* packed, const T* scales, const T* x, T* y, std::int64_t n,
               std::int64_t k) {
  if constexpr (std::is_same_v<T, pairs::Bf16>) {
    const auto decode = [](std::uint32_t word, int i) {
      const int place = i % 2 * 4;
      return pairs::fma(word >> i / 2 * 8 & 0x000f000fu << place, 0x7f007f00u - place * 0x00800080u, 0xbe00be00u);
    };
    pairs::nibble_gemv<kSubGroups, 128>(q, packed, scales, x, y, n, k, decode,
                                        [](T scale) { return 64 * static_cast<float>(scale); });
  } else {
    throw sycl::exception(sycl::errc::invalid, "this variant needs bf16");
  }
}
