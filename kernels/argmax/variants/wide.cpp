// SPDX-License-Identifier: MIT
// One thread per row. It finds the first block that holds the maximum, and searches only that block for the index.
#include "../../common/wide.hpp"

constexpr int kBlock = 512;

template <class T>
void argmax(sycl::queue& q, const T* x, std::int64_t* index, std::int64_t rows, std::int64_t dim) {
  wide::for_tasks(q, rows, [=](std::int64_t row) {
    const T* source = x + row * dim;
    float best = -wide::kInfinity;
    std::int64_t place = 0;
    for (std::int64_t first = 0; first < dim; first += kBlock) {
      const float peak = wide::maximum(dim - first < kBlock ? dim - first : kBlock, [&](std::int64_t i, int count) {
        return wide::load(source + first + i, count, -wide::kInfinity);
      });
      if (peak > best) best = peak, place = first;
    }
    while (place + 1 < dim && static_cast<float>(source[place]) != best) ++place;
    index[row] = place;
  });
}
