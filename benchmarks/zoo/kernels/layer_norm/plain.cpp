// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;
constexpr int kLanes = 64;

inline void layer_norm(sycl::queue& q, const float* x, float* out, i64 rows, i64 dim) {
  if (rows == 0) return;
  q.submit([&](sycl::handler& handler) {
    sycl::local_accessor<float> shared(1, handler);
    handler.parallel_for(sycl::nd_range<1>(rows * kLanes, kLanes), [=](sycl::nd_item<1> item) {
      const i64 lane = item.get_local_id(0), start = item.get_group(0) * dim;
      const auto average = [&](float part) {
        return sycl::reduce_over_group(item.get_group(), part, sycl::plus<>()) / dim;
      };
      float sum = 0, squares = 0;
      for (i64 i = lane; i < dim; i += kLanes) sum += x[start + i];
      const float mean = average(sum);
      for (i64 i = lane; i < dim; i += kLanes) squares += (x[start + i] - mean) * (x[start + i] - mean);
      const float variance = average(squares);
      if (lane == 0) shared[0] = sycl::rsqrt(variance + 1e-5f);
      sycl::group_barrier(item.get_group());
      for (i64 i = lane; i < dim; i += kLanes) out[start + i] = (x[start + i] - mean) * shared[0];
    });
  });
}
