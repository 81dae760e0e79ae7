// SPDX-License-Identifier: MIT
// One thread per row. The second pass finds both rows in the cache, and overwrites them there.
#include "../../common/wide.hpp"

template <class T>
void fused_add_rms_norm(sycl::queue& q, T* x, T* residual, const T* weight, std::int64_t rows, std::int64_t dim,
                        float eps) {
  wide::for_tasks(q, rows, [=](std::int64_t row) {
    T* values = x + row * dim;
    T* earlier = residual + row * dim;
    const float squares = wide::sum(dim, [&](std::int64_t i, int count) {
      const wide::Floats total = wide::load(values + i, count) + wide::load(earlier + i, count);
      return total * total;
    });
    const float scale = sycl::rsqrt(squares / dim + eps);
    wide::for_vectors(0, dim, [&](std::int64_t i, int count) {
      const wide::Floats total = wide::load(values + i, count) + wide::load(earlier + i, count);
      wide::store(earlier + i, total, count);
      wide::store(values + i, total * scale * wide::load(weight + i, count), count);
    });
  });
}
