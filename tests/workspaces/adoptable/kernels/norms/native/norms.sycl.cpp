// SPDX-License-Identifier: MIT
#include "norms/norms.hpp"

namespace toy::kernels {
namespace {

constexpr std::size_t kRowsPerGroup = 4;
constexpr std::size_t kMaxRows = 1048576;
constexpr std::size_t kBlendThreads = 64;

template <class T>
sycl::event normalize(sycl::queue& q, const T* in, const T* gain, T* result, std::size_t tokens, std::size_t width,
                      float epsilon) {
  const std::size_t groups = (std::min(tokens, kMaxRows) + kRowsPerGroup - 1) / kRowsPerGroup;
  return q.parallel_for(sycl::nd_range<1>(groups * kRowsPerGroup, kRowsPerGroup), [=](sycl::nd_item<1> item) {
    const std::size_t row = item.get_global_id(0);
    if (row >= tokens) return;
    float squares = 0;
    for (std::size_t i = row * width; i < (row + 1) * width; ++i) squares += float(in[i]) * float(in[i]);
    const float scale = sycl::rsqrt(squares / width + epsilon);
    for (std::size_t i = 0; i < width; ++i)
      result[row * width + i] = float(in[row * width + i]) * scale * float(gain[i]);
  });
}

}  // namespace

sycl::event rms_norm_sycl(sycl::queue& q, Precision precision, const void* in, const void* gain, void* result,
                          std::size_t tokens, std::size_t width, float epsilon) {
  const auto as = [&]<class T>(T) {
    return normalize(q, static_cast<const T*>(in), static_cast<const T*>(gain), static_cast<T*>(result), tokens, width,
                     epsilon);
  };
  if (precision == Precision::kHalf) return as(sycl::half());
  return precision == Precision::kBFloat16 ? as(sycl::ext::oneapi::bfloat16()) : as(0.0f);
}

void blend(sycl::queue& q, const float* a, const float* b, float* out, int n, float share) {
  const std::size_t groups = (n + kBlendThreads - 1) / kBlendThreads;
  q.parallel_for(sycl::nd_range<1>(groups * kBlendThreads, kBlendThreads), [=](sycl::nd_item<1> item) {
    if (const int i = item.get_global_id(0); i < n) out[i] = a[i] * share + b[i] * (1 - share);
  });
}

}  // namespace toy::kernels
