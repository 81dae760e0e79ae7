// SPDX-License-Identifier: MIT
// Explicit vectors, with the exponential inline.
#include "../../common/wide.hpp"

constexpr bool kStreaming = false;

template <class T>
void silu_mul(sycl::queue& q, const T* gate, const T* up, T* out, std::int64_t rows, std::int64_t dim) {
  wide::for_all_vectors(q, rows * dim, [=](std::int64_t i, int count) {
    const wide::Floats gates = wide::load(gate + i, count);
    wide::store<kStreaming>(out + i, gates / (1.0f + wide::exp<T>(-gates)) * wide::load(up + i, count), count);
  });
}
