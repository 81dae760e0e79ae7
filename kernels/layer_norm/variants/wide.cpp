// SPDX-License-Identifier: MIT
// One thread per row. The second and third passes find the row in the cache.
#include "../../common/wide.hpp"

constexpr bool kStreaming = false;

template <class T>
void layer_norm(sycl::queue& q, const T* x, const T* weight, const T* bias, T* out, std::int64_t rows, std::int64_t dim,
                float eps) {
  wide::for_tasks(q, rows, [=](std::int64_t row) {
    const T* source = x + row * dim;
    const float mean = wide::sum(dim, [&](std::int64_t i, int count) { return wide::load(source + i, count); }) / dim;
    const float squares = wide::sum(dim, [&](std::int64_t i, int count) {
      const wide::Floats centred = wide::load(source + i, count, mean) - mean;
      return centred * centred;
    });
    const float scale = sycl::rsqrt(squares / dim + eps);
    wide::for_vectors(0, dim, [&](std::int64_t i, int count) {
      const wide::Floats normal = (wide::load(source + i, count) - mean) * scale;
      wide::store<kStreaming>(out + row * dim + i, normal * wide::load(weight + i, count) + wide::load(bias + i, count),
                              count);
    });
  });
}
