// SPDX-License-Identifier: MIT
// One work-group per row, one byte of it per step.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kWorkGroup = 64;
constexpr int kBlock = 32;

inline float decode(int code) { return code - 8; }

template <class T>
void int4_gemv_g32(sycl::queue& q, const std::uint8_t* packed, const T* scales, const T* x, T* y, std::int64_t n,
                   std::int64_t k) {
  q.parallel_for(sycl::nd_range<1>(n * kWorkGroup, kWorkGroup), [=](sycl::nd_item<1> item) {
    const std::int64_t row = item.get_group(0), lane = item.get_local_id(0);
    float sum = 0.0f;
    for (std::int64_t i = 2 * lane; i < k; i += 2 * kWorkGroup) {
      const int codes = packed[(row * k + i) / 2];
      const float scale = scales[(row * k + i) / kBlock];
      sum +=
          scale * (decode(codes & 15) * static_cast<float>(x[i]) + decode(codes >> 4) * static_cast<float>(x[i + 1]));
    }
    sum = sycl::reduce_over_group(item.get_group(), sum, sycl::plus<float>());
    if (lane == 0) y[row] = static_cast<T>(sum);
  });
}
