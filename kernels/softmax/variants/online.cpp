// SPDX-License-Identifier: MIT
// One sub-group per row, in two passes and with no barrier. Each lane keeps a running maximum and a sum relative to
// it, and rescales the sum once per kChunk values.
#include <cstdint>
#include <limits>
#include <sycl/sycl.hpp>

constexpr int kSubGroup = 32;
constexpr int kRowsPerGroup = 4;
constexpr int kChunk = 4;

struct RunningSum {
  // Finite, so that a masked value of minus infinity gives exp(-inf) and never exp(-inf + inf).
  float peak = std::numeric_limits<float>::lowest();
  float sum = 0.0f;

  template <int Count, class T>
  void add(const T* first) {
    float values[Count];
    float new_peak = peak;
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      values[j] = first[j * kSubGroup];
      new_peak = values[j] > new_peak ? values[j] : new_peak;
    }
    sum *= sycl::exp(peak - new_peak);
    peak = new_peak;
#pragma unroll
    for (int j = 0; j < Count; ++j) sum += sycl::exp(values[j] - peak);
  }
};

template <class T>
void softmax(sycl::queue& q, const T* x, T* out, std::int64_t rows, std::int64_t dim) {
  const std::int64_t groups = (rows + kRowsPerGroup - 1) / kRowsPerGroup;
  const sycl::nd_range<1> grid(groups * kRowsPerGroup * kSubGroup, kRowsPerGroup * kSubGroup);
  q.parallel_for(grid, [=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(kSubGroup)]] {
    const sycl::sub_group lanes = item.get_sub_group();
    const std::int64_t row = item.get_group(0) * kRowsPerGroup + lanes.get_group_linear_id();
    const std::int64_t lane = lanes.get_local_linear_id();
    if (row >= rows) return;
    const T* source = x + row * dim;
    T* target = out + row * dim;

    RunningSum own;
    std::int64_t base = 0;
    for (; base + kChunk * kSubGroup <= dim; base += kChunk * kSubGroup) own.add<kChunk>(source + base + lane);
    for (; base < dim; base += kSubGroup) {
      if (base + lane < dim) own.add<1>(source + base + lane);
    }
    const float peak = sycl::reduce_over_group(lanes, own.peak, sycl::maximum<float>());
    const float sum = sycl::reduce_over_group(lanes, own.sum * sycl::exp(own.peak - peak), sycl::plus<float>());

    const float scale = 1.0f / sum;
    const auto store = [&](std::int64_t i) {
      target[i] = static_cast<T>(sycl::exp(static_cast<float>(source[i]) - peak) * scale);
    };
    for (base = 0; base + kSubGroup <= dim; base += kSubGroup) store(base + lane);
    if (base + lane < dim) store(base + lane);
  });
}
