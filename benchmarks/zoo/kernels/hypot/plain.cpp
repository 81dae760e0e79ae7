// SPDX-License-Identifier: MIT
#include <cstdint>
#include <sycl/sycl.hpp>

using i64 = std::int64_t;

inline void lengths(sycl::queue& q, const double* x, const double* y, double* out, i64 n) {
  q.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) {
    const double longer = sycl::fmax(sycl::fabs(x[i]), sycl::fabs(y[i]));
    const double ratio = longer ? sycl::fmin(sycl::fabs(x[i]), sycl::fabs(y[i])) / longer : 0;
    out[i] = longer * sycl::sqrt(1 + ratio * ratio);
  });
}
