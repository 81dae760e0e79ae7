// SPDX-License-Identifier: MIT
// One work-group per row, with 16-byte loads. Each work-item keeps its first kKeptPacks packs in registers across the
// reduction, so a row that fits is read once. What does not fit is read again.
#include <cstdint>
#include <sycl/sycl.hpp>

constexpr int kWorkGroup = 256;
constexpr int kKeptPacks = 2;

template <class T, int Width>
void normalize(sycl::queue& q, const T* x, const T* weight, T* out, std::int64_t rows, std::int64_t dim, float eps) {
  using Pack = sycl::vec<T, Width>;
  const std::int64_t packs = dim / Width;
  q.parallel_for(sycl::nd_range<1>(rows * kWorkGroup, kWorkGroup), [=](sycl::nd_item<1> item) {
    const Pack* source = reinterpret_cast<const Pack*>(x) + item.get_group(0) * packs;
    Pack* target = reinterpret_cast<Pack*>(out) + item.get_group(0) * packs;
    const std::int64_t lane = item.get_local_id(0);
    const std::int64_t first_unkept = lane + kKeptPacks * kWorkGroup;

    Pack kept[kKeptPacks] = {};
#pragma unroll
    for (int slot = 0; slot < kKeptPacks; ++slot) {
      if (lane + slot * kWorkGroup < packs) kept[slot] = source[lane + slot * kWorkGroup];
    }

    float squares = 0.0f;
    const auto add = [&](Pack pack) {
      const auto values = pack.template convert<float>();
#pragma unroll
      for (int j = 0; j < Width; ++j) squares += values[j] * values[j];
    };
#pragma unroll
    for (int slot = 0; slot < kKeptPacks; ++slot) add(kept[slot]);
    for (std::int64_t i = first_unkept; i < packs; i += kWorkGroup) add(source[i]);
    squares = sycl::reduce_over_group(item.get_group(), squares, sycl::plus<float>());
    const float scale = sycl::rsqrt(squares / dim + eps);

    const auto store = [&](std::int64_t i, Pack pack) {
      const Pack weights = reinterpret_cast<const Pack*>(weight)[i];
      target[i] = (pack.template convert<float>() * scale * weights.template convert<float>()).template convert<T>();
    };
#pragma unroll
    for (int slot = 0; slot < kKeptPacks; ++slot) {
      if (lane + slot * kWorkGroup < packs) store(lane + slot * kWorkGroup, kept[slot]);
    }
    for (std::int64_t i = first_unkept; i < packs; i += kWorkGroup) store(i, source[i]);
  });
}

template <class T>
void rms_norm(sycl::queue& q, const T* x, const T* weight, T* out, std::int64_t rows, std::int64_t dim, float eps) {
  const auto address = [](const T* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  const bool aligned = (address(x) | address(weight) | address(out) | dim * sizeof(T)) % 16 == 0;
  (aligned ? normalize<T, 16 / sizeof(T)> : normalize<T, 1>)(q, x, weight, out, rows, dim, eps);
}
