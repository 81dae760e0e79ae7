// SPDX-License-Identifier: MIT
// One thread per row. The second pass finds the row in the cache.
#include "../../common/wide.hpp"

constexpr bool kStreaming = false;

template <class T>
void rms_norm(sycl::queue& q, const T* x, const T* weight, T* out, std::int64_t rows, std::int64_t dim, float eps) {
  wide::for_tasks(q, rows, [=](std::int64_t row) {
    const T* source = x + row * dim;
    const float squares = wide::sum(dim, [&](std::int64_t i, int count) {
      const wide::Floats values = wide::load(source + i, count);
      return values * values;
    });
    const float scale = sycl::rsqrt(squares / dim + eps);
    wide::for_vectors(0, dim, [&](std::int64_t i, int count) {
      wide::store<kStreaming>(out + row * dim + i,
                              wide::load(source + i, count) * scale * wide::load(weight + i, count), count);
    });
  });
}
