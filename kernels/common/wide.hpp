// SPDX-License-Identifier: MIT
// For CPUs: work-groups of one work-item, which is then an ordinary thread that works on explicit vectors of 16 floats.
#pragma once
#include <cstdint>
#include <limits>
#include <sycl/sycl.hpp>
#include <type_traits>

#include "curves.hpp"

namespace wide {

constexpr int kLanes = 16;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <class Element>
using Vector = Element __attribute__((ext_vector_type(kLanes)));
using Floats = Vector<float>;
using Ints = Vector<std::int32_t>;
using Words = Vector<std::uint32_t>;

// Calls body(task) for each task from 0 to count - 1.
template <class Body>
void for_tasks(sycl::queue& q, std::int64_t count, Body body) {
  q.parallel_for(sycl::nd_range<1>(count, 1), [=](sycl::nd_item<1> item) [[sycl::reqd_work_group_size(1)]] {
    body(static_cast<std::int64_t>(item.get_group(0)));
  });
}

// Calls visit(start, count) over [first, end). The count is the constant kLanes in all calls but the last.
template <class Visit>
[[gnu::always_inline]] inline void for_vectors(std::int64_t first, std::int64_t end, Visit visit) {
  for (; first + kLanes <= end; first += kLanes) [[clang::always_inline]]
    visit(first, kLanes);
  if (first < end) [[clang::always_inline]]
    visit(first, static_cast<int>(end - first));
}

// The same over [0, size), shared out among tasks.
template <class Visit>
void for_all_vectors(sycl::queue& q, std::int64_t size, Visit visit) {
  constexpr std::int64_t kShare = 4096;
  for_tasks(q, (size + kShare - 1) / kShare,
            [=](std::int64_t task) { for_vectors(task * kShare, std::min(size, (task + 1) * kShare), visit); });
}

// Combines term(start, count) over [0, size), in four chains so that no step waits for the last.
template <class Term, class Combine>
[[gnu::always_inline]] inline float fold(std::int64_t size, float identity, Term term, Combine combine) {
  Floats chains[4] = {Floats(identity), Floats(identity), Floats(identity), Floats(identity)};
  std::int64_t start = 0;
  for (; start + 4 * kLanes <= size; start += 4 * kLanes) {
#pragma unroll
    for (int i = 0; i < 4; ++i) [[clang::always_inline]]
      chains[i] = combine(chains[i], term(start + i * kLanes, kLanes));
  }
  for (; start < size; start += kLanes) {
    [[clang::always_inline]] chains[0] = combine(chains[0], term(start, std::min<std::int64_t>(kLanes, size - start)));
  }
  const Floats all = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
  const auto eight = combine(all.lo, all.hi);
  const auto four = combine(eight.lo, eight.hi);
  return combine(combine(four.x, four.z), combine(four.y, four.w));
}

template <class Term>
[[gnu::always_inline]] inline float sum(std::int64_t size, Term term) {
  return fold(size, 0.0f, term, [](auto a, auto b) { return a + b; });
}

template <class Term>
[[gnu::always_inline]] inline float maximum(std::int64_t size, Term term) {
  return fold(size, -kInfinity, term, [](auto a, auto b) { return a > b ? a : b; });
}

template <class Element>
[[gnu::always_inline]] inline Vector<Element> load_raw(const void* from) {
  typedef Vector<Element> Unaligned __attribute__((aligned(sizeof(Element)), may_alias));
  return *static_cast<const Unaligned*>(from);
}

// A streaming store goes past the caches, and so spares the read of the line that it overwrites.
template <bool Streaming, class Element>
[[gnu::always_inline]] inline void store_raw(void* to, Vector<Element> values) {
  typedef Vector<Element> Unaligned __attribute__((aligned(sizeof(Element)), may_alias));
  if (Streaming && reinterpret_cast<std::uintptr_t>(to) % sizeof(values) == 0) {
    __builtin_nontemporal_store(values, static_cast<Vector<Element>*>(to));
  } else if (Streaming) {
    // Were this a plain store, the compiler would merge the two branches into it.
    *static_cast<volatile Unaligned*>(to) = values;
  } else {
    *static_cast<Unaligned*>(to) = values;
  }
}

template <class T>
[[gnu::always_inline]] inline Floats load(const T* from, int count = kLanes, float padding = 0.0f) {
  if (count < kLanes) {
    float values[kLanes];
#pragma nounroll
    for (int i = 0; i < kLanes; ++i) values[i] = i < count ? static_cast<float>(from[i]) : padding;
    return load_raw<float>(values);
  }
  if constexpr (std::is_same_v<T, float>) {
    return load_raw<float>(from);
  } else if constexpr (std::is_same_v<T, sycl::half>) {
    return __builtin_convertvector(load_raw<_Float16>(from), Floats);
  } else {
    return __builtin_bit_cast(Floats, __builtin_convertvector(load_raw<std::uint16_t>(from), Words) << 16);
  }
}

template <bool Streaming = false, class T>
[[gnu::always_inline]] inline void store(T* to, Floats values, int count = kLanes) {
  if (count < kLanes) {
#pragma nounroll
    for (int i = 0; i < count; ++i) to[i] = static_cast<T>(values[i]);
  } else if constexpr (std::is_same_v<T, float>) {
    store_raw<Streaming, float>(to, values);
  } else if constexpr (std::is_same_v<T, sycl::half>) {
    store_raw<Streaming, _Float16>(to, __builtin_convertvector(values, Vector<_Float16>));
  } else {
    const Words bits = __builtin_bit_cast(Words, values);
    const Words nearest_even = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    store_raw<Streaming, std::uint16_t>(to, __builtin_convertvector(nearest_even, Vector<std::uint16_t>));
  }
}

// As close as a result of type T needs. exp(x) = 2^n exp(r), with a Taylor series for |r| <= ln(2) / 2.
template <class T>
[[gnu::always_inline]] inline Floats exp(Floats x) {
  // At these limits 2^n is zero and infinity.
  x = x < -88.0f ? Floats(-88.0f) : x;
  x = x > 88.7f ? Floats(88.7f) : x;
  // The sum rounds to a whole number, and leaves the biased exponent n + 127 in its low bits.
  constexpr float kRounder = 0x1.8p23f + 127;
  const Floats rounded = x * 1.44269504f + kRounder, n = rounded - kRounder;
  const Floats r = sizeof(T) == 2 ? x - n * 0.693147181f : x - n * 0.693359375f + n * 2.12194440e-4f;
  const Floats series = sizeof(T) == 2 ? curves::polynomial(r, 1.0f, 1.0f, 0.5f, 1.0f / 6, 1.0f / 24)
                                       : curves::polynomial(r, 1.0f, 1.0f, 0.5f, 1.0f / 6, 1.0f / 24, 1.0f / 120,
                                                            1.0f / 720, 1.0f / 5040);
  return series * __builtin_bit_cast(Floats, __builtin_bit_cast(Words, rounded) << 23);
}

}  // namespace wide
