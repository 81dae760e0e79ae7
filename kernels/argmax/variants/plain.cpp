// SPDX-License-Identifier: MIT
// One work-group per row: the greatest value, then the least index that holds it. A NaN is greater than any number.
#include <cstdint>
#include <limits>
#include <sycl/sycl.hpp>

constexpr int kWorkGroup = 256;

template <class T>
void argmax(sycl::queue& q, const T* x, std::int64_t* index, std::int64_t rows, std::int64_t dim) {
  q.parallel_for(sycl::nd_range<1>(rows * kWorkGroup, kWorkGroup), [=](sycl::nd_item<1> item) {
    const std::int64_t row = item.get_group(0), lane = item.get_local_id(0);
    float best = -std::numeric_limits<float>::infinity();
    std::int64_t place = 0;
    for (std::int64_t i = lane; i < dim; i += kWorkGroup) {
      const float value = x[row * dim + i];
      if (best == best && !(value <= best)) best = value, place = i;
    }
    const float peak = sycl::reduce_over_group(item.get_group(), best, sycl::maximum<float>());
    const bool leads = sycl::any_of_group(item.get_group(), best != best) ? best != best : best == peak;
    place = sycl::reduce_over_group(item.get_group(), leads ? place : dim, sycl::minimum<std::int64_t>());
    if (lane == 0) index[row] = place;
  });
}
