// SPDX-License-Identifier: MIT
// One work-group per row, with 16-byte loads. Each work-item keeps its first kKeptPacks packs in registers, so a row
// that fits costs one read and one exponential per element. What does not fit takes the usual three passes.
#include <cstdint>
#include <limits>
#include <sycl/sycl.hpp>

constexpr int kWorkGroup = 256;
constexpr int kKeptPacks = 2;

template <class T, int Width>
void softmax_packed(sycl::queue& q, const T* x, T* out, std::int64_t rows, std::int64_t dim) {
  using Pack = sycl::vec<T, Width>;
  q.parallel_for(sycl::nd_range<1>(rows * kWorkGroup, kWorkGroup), [=](sycl::nd_item<1> item) {
    const T* source = x + item.get_group(0) * dim;
    T* target = out + item.get_group(0) * dim;
    const std::int64_t lane = item.get_local_id(0);
    const auto for_unkept_columns = [&](auto visit) {
      for (std::int64_t i = kKeptPacks * kWorkGroup * Width + lane; i < dim; i += kWorkGroup) visit(i, source[i]);
    };

    // Past the row's end a pack holds minus infinity, which moves neither the maximum nor the sum.
    sycl::vec<float, Width> kept[kKeptPacks];
#pragma unroll
    for (int slot = 0; slot < kKeptPacks; ++slot) {
      const std::int64_t column = (slot * kWorkGroup + lane) * Width;
      kept[slot] = -std::numeric_limits<float>::infinity();
      if (column < dim) kept[slot] = Pack(*reinterpret_cast<const Pack*>(source + column)).template convert<float>();
    }

    float peak = std::numeric_limits<float>::lowest();
#pragma unroll
    for (int i = 0; i < kKeptPacks * Width; ++i) peak = sycl::fmax(peak, kept[i / Width][i % Width]);
    for_unkept_columns([&](std::int64_t, float value) { peak = sycl::fmax(peak, value); });
    peak = sycl::reduce_over_group(item.get_group(), peak, sycl::maximum<float>());

    const auto exponential = [peak](float value) { return sycl::exp(value - peak); };
    float sum = 0.0f;
#pragma unroll
    for (int i = 0; i < kKeptPacks * Width; ++i) {
      float& value = kept[i / Width][i % Width];
      value = exponential(value);
      sum += value;
    }
    for_unkept_columns([&](std::int64_t, float value) { sum += exponential(value); });
    const float scale = 1.0f / sycl::reduce_over_group(item.get_group(), sum, sycl::plus<float>());

#pragma unroll
    for (int slot = 0; slot < kKeptPacks; ++slot) {
      const std::int64_t column = (slot * kWorkGroup + lane) * Width;
      if (column < dim) *reinterpret_cast<Pack*>(target + column) = (kept[slot] * scale).template convert<T>();
    }
    for_unkept_columns([&](std::int64_t i, float value) { target[i] = static_cast<T>(exponential(value) * scale); });
  });
}

template <class T>
void softmax(sycl::queue& q, const T* x, T* out, std::int64_t rows, std::int64_t dim) {
  const auto address = [](const T* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  const bool aligned = (address(x) | address(out) | dim * sizeof(T)) % 16 == 0;
  (aligned ? softmax_packed<T, 16 / sizeof(T)> : softmax_packed<T, 1>)(q, x, out, rows, dim);
}
