// SPDX-License-Identifier: MIT
// One thread per row. It finds the first block that holds the maximum, and searches only that block for the index.
// A NaN is greater than any number.
#include "../../common/wide.hpp"

constexpr int kBlock = 512;

template <class T>
void argmax(sycl::queue& q, const T* x, std::int64_t* index, std::int64_t rows, std::int64_t dim) {
  wide::for_tasks(q, rows, [=](std::int64_t row) {
    const T* source = x + row * dim;
    float best = -wide::kInfinity;
    std::int64_t place = 0;
    // A sum shows that a row may hold a NaN, at less cost than a maximum that passes NaN on.
    wide::Floats totals = 0.0f;
    for (std::int64_t first = 0; first < dim; first += kBlock) {
      const float peak = wide::maximum(dim - first < kBlock ? dim - first : kBlock, [&](std::int64_t i, int count) {
        const wide::Floats values = wide::load(source + first + i, count, -wide::kInfinity);
        totals += values;
        return values;
      });
      if (peak > best) best = peak, place = first;
    }
    while (place + 1 < dim && static_cast<float>(source[place]) != best) ++place;
    const bool is_suspect = sycl::isnan(wide::sum(wide::kLanes, [&](std::int64_t, int) { return totals; }));
    for (std::int64_t i = is_suspect ? dim - 1 : -1; i >= 0; --i)
      place = sycl::isnan(static_cast<float>(source[i])) ? i : place;
    index[row] = place;
  });
}
