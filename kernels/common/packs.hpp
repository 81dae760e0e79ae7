// SPDX-License-Identifier: MIT
// For GPUs: 16-byte loads and stores, values held in registers, and reductions with one barrier.
#pragma once
#include <cstdint>
#include <limits>
#include <sycl/sycl.hpp>
#include <type_traits>

#include "curves.hpp"

namespace packs {

constexpr int kSubGroup = 32;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

using Bits = std::uint32_t __attribute__((ext_vector_type(4), may_alias));

// 16 bytes of T. They stay as they were loaded until they are read, so that many loads can be under way at once.
template <class T>
struct Pack {
  static constexpr int kWidth = 16 / sizeof(T);
  Bits bits;

  static Pack load(const void* from) { return {*static_cast<const Bits*>(from)}; }
  void store(void* to) const { *static_cast<Bits*>(to) = bits; }

  template <class ValueAt>
  [[gnu::always_inline]] static Pack of(ValueAt value_at) {
    const auto bits_at = [&](int i) -> std::uint32_t {
      using Unsigned = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint16_t>;
      return sycl::bit_cast<Unsigned>(static_cast<T>(value_at(i)));
    };
    Pack pack;
#pragma unroll
    for (int i = 0; i < 4; ++i) pack.bits[i] = sizeof(T) == 4 ? bits_at(i) : bits_at(2 * i) | bits_at(2 * i + 1) << 16;
    return pack;
  }

  float operator[](int i) const {
    const std::uint32_t word = bits[i * 4 / kWidth];
    if constexpr (sizeof(T) == 4) {
      return sycl::bit_cast<float>(word);
    } else if constexpr (std::is_same_v<T, sycl::half>) {
      return sycl::bit_cast<sycl::half>(static_cast<std::uint16_t>(i % 2 ? word >> 16 : word));
    } else {
      return sycl::bit_cast<float>(i % 2 ? word & 0xffff0000u : word << 16);
    }
  }
};

// Calls launch(std::true_type) if all pointers, and runs of `size` elements from them, are whole packs.
template <class Launch, class... Elements>
void by_alignment(std::int64_t size, Launch launch, const Elements*... pointers) {
  const bool aligned = ((reinterpret_cast<std::uintptr_t>(pointers) | size * sizeof(Elements)) | ...) % 16 == 0;
  aligned ? launch(std::true_type()) : launch(std::false_type());
}

// One work-item's share of `size` consecutive elements, of which a work-group holds up to kCapacity.
template <class T, int Items, int Packs, bool Aligned>
struct Share {
  static constexpr int kWidth = Pack<T>::kWidth, kCount = Packs * kWidth, kCapacity = Items * kCount;

  struct Values {
    Pack<T> packs[Packs];
    float operator[](int i) const { return packs[i / kWidth][i % kWidth]; }
  };

  int item, size;

  // Neighbouring work-items take neighbouring packs, or else neighbouring elements.
  int position(int i) const { return Aligned ? (i / kWidth * Items + item) * kWidth + i % kWidth : i * Items + item; }
  bool has(int i) const { return position(Aligned ? i - i % kWidth : i) < size; }

  [[gnu::always_inline]] Values load(const T* first, float padding = 0.0f) const {
    Values values;
#pragma unroll
    for (int i = 0; i < kCount; i += kWidth) {
      Pack<T>& pack = values.packs[i / kWidth];
      pack =
          Pack<T>::of([&](int j) { return !Aligned && has(i + j) ? first[position(i + j)] : static_cast<T>(padding); });
      if (Aligned && has(i)) pack = Pack<T>::load(first + position(i));
    }
    return values;
  }

  template <class ValueAt>
  [[gnu::always_inline]] void store(T* first, ValueAt value_at) const {
#pragma unroll
    for (int i = 0; i < kCount; i += Aligned ? kWidth : 1) {
      if (!has(i)) continue;
      if constexpr (Aligned) {
        Pack<T>::of([&](int j) { return value_at(i + j); }).store(first + position(i));
      } else {
        first[position(i)] = static_cast<T>(value_at(i));
      }
    }
  }

  template <class Visit>
  [[gnu::always_inline]] void each(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) visit(i);
  }
};

struct Sum {
  float operator()(float a, float b) const { return a + b; }
};
struct Max {
  float operator()(float a, float b) const { return sycl::fmax(a, b); }
};

// Every lane gets the result of its block of Lanes lanes.
template <int Lanes = kSubGroup, class Combine>
[[gnu::always_inline]] inline float over_lanes(sycl::sub_group lanes, float value, Combine combine) {
#pragma unroll
  for (int step = Lanes / 2; step > 0; step /= 2)
    value = combine(value, sycl::permute_group_by_xor(lanes, value, step));
  return value;
}

template <int Items>
struct Team {
  static constexpr int kSubGroups = Items / kSubGroup;
  sycl::nd_item<1> place;
  float* slots;
  int turn = 0;

  int item() const { return place.get_local_id(0); }
  std::int64_t group() const { return place.get_group(0); }

  // Reductions take turns at two sets of slots, so none needs a second barrier before the next.
  template <class Combine>
  [[gnu::always_inline]] float reduce(float value, Combine combine) {
    const sycl::sub_group lanes = place.get_sub_group();
    float* own_slots = slots + turn++ % 2 * kSubGroups;
    value = over_lanes(lanes, value, combine);
    if (item() % kSubGroup == 0) own_slots[item() / kSubGroup] = value;
    sycl::group_barrier(place.get_group());
    return over_lanes<kSubGroups>(lanes, own_slots[item() % kSubGroups], combine);
  }
};

// Calls body(team) in each work-item of `groups` work-groups, which have Slots floats of local memory each.
template <int Items, int Slots = 2 * Items / kSubGroup, class Body>
void for_teams(sycl::queue& q, std::int64_t groups, Body body) {
  q.submit([&](sycl::handler& handler) {
    sycl::local_accessor<Bits> slots((Slots + 3) / 4, handler);
    handler.parallel_for(sycl::nd_range<1>(groups * Items, Items),
                         [=](sycl::nd_item<1> place)
                             [[sycl::reqd_work_group_size(Items), sycl::reqd_sub_group_size(kSubGroup)]] {
                               [[clang::always_inline]] body(Team<Items>{place, reinterpret_cast<float*>(&slots[0])});
                             });
  });
}

// Calls body(team, share, start), with one work-group for each row of `dim` elements. A row must fit its registers.
template <class T, int Items, int Packs, class Body, class... Pointers>
void for_rows(sycl::queue& q, std::int64_t rows, std::int64_t dim, Body body, Pointers... pointers) {
  const auto launch = [&](auto aligned) {
    using Own = Share<T, Items, Packs, aligned()>;
    if (dim > Own::kCapacity) throw sycl::exception(sycl::errc::invalid, "the row is too long for this setting");
    for_teams<Items>(q, rows, [=](Team<Items> team) {
      [[clang::always_inline]] body(team, Own{team.item(), static_cast<int>(dim)}, team.group() * dim);
    });
  };
  by_alignment(dim, launch, pointers...);
}

// Calls body(share, start), with `size` elements shared out among work-groups.
template <class T, int Items, int Packs, class Body, class... Pointers>
void for_elements(sycl::queue& q, std::int64_t size, Body body, Pointers... pointers) {
  const auto launch = [&](auto aligned) {
    using Own = Share<T, Items, Packs, aligned()>;
    for_teams<Items>(q, (size + Own::kCapacity - 1) / Own::kCapacity, [=](Team<Items> team) {
      const std::int64_t start = team.group() * Own::kCapacity, rest = size - start;
      [[clang::always_inline]] body(Own{team.item(), rest < Own::kCapacity ? static_cast<int>(rest) : Own::kCapacity},
                                    start);
    });
  };
  by_alignment(size, launch, pointers...);
}

// A 16-bit result keeps 11 bits at most, for which the hardware's approximations are close enough.
template <class T>
float exp(float x) {
  return sizeof(T) == 2 ? sycl::native::exp(x) : sycl::exp(x);
}

template <class T>
float divide(float x, float y) {
  return sizeof(T) == 2 ? sycl::native::divide(x, y) : x / y;
}

}  // namespace packs
