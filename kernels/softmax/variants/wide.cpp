// SPDX-License-Identifier: MIT
// One thread per row. It keeps the first kKept exponentials in its cache, and computes any others twice.
#include "../../common/wide.hpp"

constexpr bool kStreaming = false;
constexpr int kKept = 8192;

template <class T>
void softmax(sycl::queue& q, const T* x, T* out, std::int64_t rows, std::int64_t dim) {
  wide::for_tasks(q, rows, [=](std::int64_t row) {
    const auto values = [&](std::int64_t i, int count) __attribute__((always_inline)) {
      return wide::load(x + row * dim + i, count, -wide::kInfinity);
    };
    const float peak = wide::maximum(dim, values);

    wide::Floats kept[kKept / wide::kLanes];
    const float scale = 1.0f / wide::sum(dim, [&](std::int64_t i, int count) {
                          const wide::Floats exponentials = wide::exp<T>(values(i, count) - peak);
                          if (i < kKept) kept[i / wide::kLanes] = exponentials;
                          return exponentials;
                        });
    wide::for_vectors(0, dim, [&](std::int64_t i, int count) {
      const wide::Floats exponentials = i < kKept ? kept[i / wide::kLanes] : wide::exp<T>(values(i, count) - peak);
      wide::store<kStreaming>(out + row * dim + i, exponentials * scale, count);
    });
  });
}
