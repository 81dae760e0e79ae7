// SPDX-License-Identifier: MIT
#include <sycl/sycl.hpp>

void pick(sycl::queue& q, const std::uint8_t* codes, const bool* keep, const std::uint16_t* count, double* out,
          std::int64_t* seeds, std::int64_t rows, std::int64_t dim, std::int64_t stride, bool negate,
          std::uint64_t seed) {
  q.parallel_for(sycl::range<1>(rows * dim + 1), [=](sycl::id<1> at) {
    const std::int64_t i = at, row = i / dim;
    if (row == rows) return void(*seeds = seed);
    const float value = sycl::bit_cast<sycl::half>(std::uint16_t(codes[row * stride + i % dim] << 8));
    out[i] = keep[row] ? double(negate ? -value : value) * count[row] : 0;
  });
}
