// SPDX-License-Identifier: MIT
// For GPUs with a matrix engine: copies to local memory that run beside the products, and sums that are worked on where
// they lie, in the lanes' registers.
#pragma once
#include "matrices.hpp"

namespace pipelines {

using matrices::kLanes, matrices::kStep, matrices::kStepRows, matrices::kWidth, matrices::Sums, packs::Pack;

#ifdef __NVPTX__
// The builtin for this instruction is variadic, which SYCL does not allow in a kernel, so it goes by LLVM's name.
static void copy_async(__attribute__((address_space(3))) void* to, const __attribute__((address_space(1))) void* from,
                       int bytes) __attribute__((weakref("llvm.nvvm.cp.async.cg.shared.global.16.s")));
#endif

// Starts to copy one pack, or zeros, to local memory. Only NVIDIA can do so without the registers, and without waiting.
template <class T>
[[gnu::always_inline]] inline void copy_pack(T* staged, const T* from, bool exists) {
#ifdef __NVPTX__
  copy_async((__attribute__((address_space(3))) void*)staged, (const __attribute__((address_space(1))) void*)from,
             exists ? 16 : 0);
#else
  (exists ? Pack<T>::load(from) : Pack<T>{}).store(staged);
#endif
}

// The copies since the last call form one stage.
[[gnu::always_inline]] inline void end_stage() {
#ifdef __NVPTX__
  __nvvm_cp_async_commit_group();
#endif
}

// Afterwards the whole work-group sees all stages but the newest Pending.
template <int Pending>
[[gnu::always_inline]] inline void await_stages(sycl::nd_item<1> place) {
#ifdef __NVPTX__
  __nvvm_cp_async_wait_group(Pending);
#endif
  sycl::group_barrier(place.get_group());
}

// Rows x Columns elements in local memory, of which each of Items work-items moves some packs.
template <class T, int Rows, int Columns, int Items>
struct alignas(32) Window {
  // The padding spreads a column over the banks of local memory.
  static constexpr int kPitch = Columns + kWidth, kRowsAtOnce = Items * kWidth / Columns;
  static_assert(Rows % kRowsAtOnce == 0);
  T values[Rows * kPitch];

  T* at(int row, int column) { return values + row * kPitch + column; }

  template <class Visit>
  [[gnu::always_inline]] static void for_packs(unsigned item, Visit visit) {
#pragma unroll
    for (int row = 0; row < Rows; row += kRowsAtOnce) [[clang::always_inline]]
      visit(row + item * kWidth / Columns, item * kWidth % Columns, row);
  }

  // From a matrix with `height` x `width` elements left, and zeros past them. Aligned says that rows are whole packs.
  template <bool Aligned = true>
  [[gnu::always_inline]] void fill(unsigned item, const T* first, std::int64_t stride, int height, int width) {
    const T* own = first + item * kWidth / Columns * stride + item * kWidth % Columns;
    for_packs(item, [&](int row, int column, int rows_on) {
      if constexpr (Aligned) {
        copy_pack(at(row, column), own + rows_on * stride, row < height && column < width);
      } else {
#pragma nounroll
        for (int i = 0; i < kWidth; ++i)
          *at(row, column + i) = row < height && column + i < width ? own[rows_on * stride + i] : T(0.0f);
      }
    });
  }
};

// A lane holds kWidth of a product's sums: runs of kRun neighbours, in kHeldRows rows that kRowLanes lanes share.
// Neither maker promises these places, so they hold only on a device whose gates have passed.
#ifdef __NVPTX__
constexpr int kRun = 2, kHeldRows = 2, kRowLanes = 4;
constexpr int held_row(int i) { return i / 2 % 2; }
constexpr int row_of(unsigned lane, int held) { return lane / 4 + 8 * held; }
constexpr int column_of(unsigned lane, int i) { return lane % 4 * 2 + i % 2 + i / 4 * 8; }
#else
constexpr int kRun = 1, kHeldRows = 8, kRowLanes = 16;
constexpr int held_row(int i) { return i; }
constexpr int row_of(unsigned, int held) { return held; }
constexpr int column_of(unsigned lane, int) { return lane; }
#endif

// Calls visit(i, sum) for each of the lane's sums.
template <class Visit>
[[gnu::always_inline]] inline void each(sycl::sub_group lanes, Sums& sums, Visit visit) {
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
#ifdef __NVPTX__
    [[clang::always_inline]] visit(i, sums.matrix_impl.wi_marray[i]);
#elif defined(__SYCL_DEVICE_ONLY__)
    auto element = sycl::ext::oneapi::detail::get_wi_data(lanes, sums)[i];
    float sum = element;
    [[clang::always_inline]] visit(i, sum);
    element = sum;
#endif
  }
}

// kRun values of a 16-bit type, side by side.
template <class T>
struct Run {
  using Word = std::conditional_t<kRun == 2, std::uint32_t, std::uint16_t>;
  typedef Word Raw __attribute__((may_alias));
  Word bits;

  [[gnu::always_inline]] static Run of(const float* from) {
#ifdef __NVPTX__
    if constexpr (std::is_same_v<T, sycl::half>)
      return {__builtin_bit_cast(Word, __nvvm_ff2f16x2_rn(from[1], from[0]))};
    return {__builtin_bit_cast(Word, __nvvm_ff2bf16x2_rn(from[1], from[0]))};
#else
    return {sycl::bit_cast<Word>(static_cast<T>(*from))};
#endif
  }
  static Run load(const T* from) { return {*reinterpret_cast<const Raw*>(from)}; }
  void store(T* to) const { *reinterpret_cast<Raw*>(to) = bits; }
  float operator[](int i) const { return Pack<T>{packs::Bits(bits)}[i]; }
};

// The lane's `values`, in the places of sums, go to a matrix in local memory.
template <class T>
[[gnu::always_inline]] inline void put(unsigned lane, const float (&values)[kWidth], T* staged, int pitch) {
#pragma unroll
  for (int i = 0; i < kWidth; i += kRun)
    Run<T>::of(values + i).store(staged + row_of(lane, held_row(i)) * pitch + column_of(lane, i));
}

// Makes them the left factor of another product. NVIDIA keeps both in the same places, and needs no `scratch`.
template <class T>
[[gnu::always_inline]] inline void as_factor(sycl::sub_group lanes, const float (&values)[kWidth],
                                             matrices::Left<T>& factor, T* scratch) {
#ifdef __NVPTX__
#pragma unroll
  for (int i = 0; i < kWidth; i += kRun)
    reinterpret_cast<std::int32_t*>(&factor.matrix_impl.wi_marray)[i / kRun] = Run<T>::of(values + i).bits;
#else
  put(lanes.get_local_linear_id(), values, scratch, kStep);
  sycl::group_barrier(lanes);
  matrices::load(lanes, factor, scratch, kStep);
  sycl::group_barrier(lanes);
#endif
}

// Close enough for a 16-bit result. NVIDIA's native::exp2 spends three more instructions on subnormal results.
[[gnu::always_inline]] inline float exp2(float x) {
#ifdef __NVPTX__
  return __nvvm_ex2_approx_ftz_f(x);
#else
  return sycl::native::exp2(x);
#endif
}

template <int Items, class Memory, int Registers, class Body>
struct GroupKernel {
  Body body;
  sycl::local_accessor<Memory> memory;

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
    [[clang::always_inline]] body(place, memory[0]);
  }
};

// As matrices::for_groups. Only an accessor may pass the 48 KB that NVIDIA lets a kernel declare.
template <int Items, class Memory, int Registers, class Body>
void for_groups(sycl::queue& q, std::int64_t groups, Body body) {
  q.submit([&](sycl::handler& handler) {
    handler.parallel_for(sycl::nd_range<1>(groups * Items, Items),
                         GroupKernel<Items, Memory, Registers, Body>{body, {1, handler}});
  });
}

}  // namespace pipelines
