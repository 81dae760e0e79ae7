// SPDX-License-Identifier: MIT
// For GPUs with a matrix engine: slices of 16-bit matrices, staged in local memory and multiplied from there.
#pragma once
#include <sycl/ext/intel/experimental/grf_size_properties.hpp>

#include "packs.hpp"

namespace matrices {

namespace mx = sycl::ext::oneapi::experimental::matrix;
using packs::Pack;

// One multiplication is kStepRows x 16 x 16: NVIDIA's tensor cores, or Intel's XMX from Xe2 and Max on. On both, two
// lanes can share a row of its result, with one pack each.
#ifdef __NVPTX__
constexpr int kLanes = 32, kStepRows = 16;
#else
constexpr int kLanes = 16, kStepRows = 8;
#endif
constexpr int kStep = 16, kWidth = 8;

template <class T>
using Left = mx::joint_matrix<sycl::sub_group, T, mx::use::a, kStepRows, kStep, mx::layout::row_major>;
template <class T, bool Transposed>
using Right = mx::joint_matrix<sycl::sub_group, T, mx::use::b, kStep, kStep,
                               Transposed ? mx::layout::col_major : mx::layout::row_major>;
using Sums = mx::joint_matrix<sycl::sub_group, float, mx::use::accumulator, kStepRows, kStep>;

// sycl::address_space_cast would check the pointer at run time, in a subroutine.
template <class Element>
auto in_local_memory(Element* pointer) {
  using Local = sycl::decorated_local_ptr<Element>;
  return Local((typename Local::pointer)pointer);
}

// `staged` is in local memory, with `pitch` elements from one row to the next. On NVIDIA, joint_matrix_load and
// joint_matrix_store forget that, and a load becomes a subroutine of scalar ones. The builtins behind them keep it.
template <class T, mx::use Use, std::size_t Rows, mx::layout Layout>
[[gnu::always_inline]] inline void load(sycl::sub_group lanes,
                                        mx::joint_matrix<sycl::sub_group, T, Use, Rows, kStep, Layout>& matrix,
                                        T* staged, int pitch) {
#ifdef __NVPTX__
  constexpr bool kIsTransposed = Layout == mx::layout::col_major;
  auto* to = reinterpret_cast<std::int32_t*>(&matrix.matrix_impl.wi_marray);
  const auto from = in_local_memory(reinterpret_cast<std::int32_t*>(staged)).get_decorated();
  if constexpr (Use == mx::use::accumulator) {
    __hmma_m16n16k16_ld_c_f32(reinterpret_cast<float*>(to), in_local_memory(staged).get_decorated(), pitch, 0);
  } else if constexpr (std::is_same_v<T, sycl::half>) {
    Use == mx::use::a ? __hmma_m16n16k16_ld_a(to, from, pitch, 0)
                      : __hmma_m16n16k16_ld_b(to, from, pitch, kIsTransposed);
  } else {
    Use == mx::use::a ? __mma_bf16_m16n16k16_ld_a(to, from, pitch, 0)
                      : __mma_bf16_m16n16k16_ld_b(to, from, pitch, kIsTransposed);
  }
#else
  if constexpr (Use == mx::use::accumulator) {
    joint_matrix_load(lanes, matrix, in_local_memory(staged), pitch, mx::layout::row_major);
  } else {
    joint_matrix_load(lanes, matrix, in_local_memory(staged), pitch);
  }
#endif
}

[[gnu::always_inline]] inline void store(sycl::sub_group lanes, Sums& sums, float* staged, int pitch) {
#ifdef __NVPTX__
  __hmma_m16n16k16_st_c_f32(in_local_memory(staged).get_decorated(), &sums.matrix_impl.wi_marray[0], pitch, 0);
#else
  joint_matrix_store(lanes, sums, in_local_memory(staged), pitch, mx::layout::row_major);
#endif
}

// Lane i gets elements 8 i to 8 i + 7 of the sums, row by row. `scratch` holds kStepRows x kStep floats.
[[gnu::always_inline]] inline void unpack(sycl::sub_group lanes, Sums& sums, float* scratch, float (&values)[kWidth]) {
  store(lanes, sums, scratch, kStep);
  sycl::group_barrier(lanes);
  const float* own = scratch + lanes.get_local_linear_id() * kWidth;
  const Pack<float> halves[] = {Pack<float>::load(own), Pack<float>::load(own + 4)};
#pragma unroll
  for (int i = 0; i < kWidth; ++i) values[i] = halves[i / 4][i % 4];
  sycl::group_barrier(lanes);
}

// Rows x Columns elements on their way from global to local memory, in the registers of Items work-items.
template <class T, int Rows, int Columns, int Items>
struct Slice {
  // The padding spreads a column over the banks of local memory.
  static constexpr int kPitch = Columns + kWidth, kSize = Rows * kPitch, kPacks = Rows * Columns / kWidth / Items;
  unsigned item;
  Pack<T> held[kPacks];

  int row(int slot) const { return item * kWidth / Columns + slot * (Rows / kPacks); }
  int column() const { return item * kWidth % Columns; }

  template <class PackAt>
  [[gnu::always_inline]] void fetch(PackAt pack_at) {
#pragma unroll
    for (int slot = 0; slot < kPacks; ++slot) [[clang::always_inline]]
      held[slot] = pack_at(row(slot), column());
  }

  [[gnu::always_inline]] void stage(T* staged) const {
#pragma unroll
    for (int slot = 0; slot < kPacks; ++slot) held[slot].store(staged + row(slot) * kPitch + column());
  }
};

template <int Items, class Memory, int Registers, class Body>
struct GroupKernel {
  Body body;

#ifdef __NVPTX__
  [[sycl::reqd_work_group_size(Items), sycl::reqd_sub_group_size(kLanes)]]
#else
  auto get(sycl::ext::oneapi::experimental::properties_tag) const {
    using namespace sycl::ext::oneapi::experimental;
    return properties{work_group_size<Items>, sub_group_size<kLanes>,
                      sycl::ext::intel::experimental::grf_size<Registers>};
  }
#endif
  [[gnu::always_inline]] void operator()(sycl::nd_item<1> place) const {
    Memory& memory = *sycl::ext::oneapi::group_local_memory_for_overwrite<Memory>(place.get_group());
    [[clang::always_inline]] body(place, memory);
  }
};

// Calls body(place, memory) in each work-item of `groups` work-groups, which have a Memory in local memory each.
// On Intel's GPUs a thread gets 128 Registers, or 256 with half as many threads in flight.
template <int Items, class Memory, int Registers = 128, class Body>
void for_groups(sycl::queue& q, std::int64_t groups, Body body) {
  q.parallel_for(sycl::nd_range<1>(groups * Items, Items), GroupKernel<Items, Memory, Registers, Body>{body});
}

}  // namespace matrices
