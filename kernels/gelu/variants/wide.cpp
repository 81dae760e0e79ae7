// SPDX-License-Identifier: MIT
// Explicit vectors, and a polynomial with one exponential in place of erf.
#include "../../common/wide.hpp"

constexpr bool kStreaming = false;

template <class T>
void gelu(sycl::queue& q, const T* x, T* out, std::int64_t rows, std::int64_t dim) {
  wide::for_all_vectors(q, rows * dim, [=](std::int64_t i, int count) {
    const auto exp = [](wide::Floats power) { return wide::exp<T>(power); };
    wide::store<kStreaming>(out + i, curves::gelu<T>(wide::load(x + i, count), exp), count);
  });
}
