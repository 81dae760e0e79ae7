// SPDX-License-Identifier: MIT
// The worker's own kernels: the self-test and the roofline's probes. They have a candidate's calling convention, so
// the same clock times them.
#pragma once
#include <map>
#include <sycl/sycl.hpp>

namespace probes {

constexpr std::size_t kGroup = 64;
constexpr int kFmaSteps = 1024;
using Wide = sycl::vec<std::uint32_t, 4>;

// out[i] depends on the global index and on a reduction over the work-group.
inline void self_test(sycl::queue& q, void* const* buffers, const std::int64_t* dims, const double*) {
  const auto* in = static_cast<const std::int32_t*>(buffers[0]);
  auto* out = static_cast<std::int32_t*>(buffers[1]);
  const std::size_t n = dims[0];
  q.parallel_for(sycl::nd_range<1>((n + kGroup - 1) / kGroup * kGroup, kGroup), [=](sycl::nd_item<1> item) {
    const std::size_t i = item.get_global_id(0);
    const std::int32_t sum = sycl::reduce_over_group(item.get_group(), i < n ? in[i] : 0, sycl::plus<>());
    if (i < n) out[i] = sum + static_cast<std::int32_t>(i);
  });
}

// Constant data would let memory compression flatter the figures.
inline void fill_random(sycl::queue& q, void* memory, std::size_t bytes) {
  auto* words = static_cast<std::uint32_t*>(memory);
  q.parallel_for(sycl::range<1>(bytes / sizeof(*words)), [=](sycl::id<1> i) {
    std::uint32_t bits = (static_cast<std::uint32_t>(i) + 1) * 0x9E3779B9u;
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6Bu;
    words[i] = (bits ^ (bits >> 13)) * 0xC2B2AE35u;
  });
}

// Reads every byte and, all but never, writes one word, so that the reads cannot be dropped.
template <class Word>
void read_words(sycl::queue& q, const void* memory, std::size_t bytes, void* sink) {
  const auto* words = static_cast<const Word*>(memory);
  const std::size_t quarter = bytes / sizeof(Word) / 4;
  q.parallel_for(sycl::range<1>(quarter), [=](sycl::id<1> at) {
    const std::size_t i = at;
    const Word mixed = words[i] ^ words[i + quarter] ^ words[i + 2 * quarter] ^ words[i + 3 * quarter];
    std::uint32_t folded;
    if constexpr (std::is_same_v<Word, Wide>) {
      folded = mixed[0] ^ mixed[1] ^ mixed[2] ^ mixed[3];
    } else {
      folded = mixed;
    }
    if (folded == 0x5EED5EEDu) *static_cast<std::uint32_t*>(sink) = folded;
  });
}

template <class Word>
void copy_words(sycl::queue& q, const void* from, std::size_t bytes, void* to) {
  q.parallel_for(sycl::range<1>(bytes / sizeof(Word)),
                 [=](sycl::id<1> i) { static_cast<Word*>(to)[i] = static_cast<const Word*>(from)[i]; });
}

// A GPU wants wide loads; the CPU device vectorizes across work-items and wants narrow ones.
inline void read_all(sycl::queue& q, const void* memory, std::size_t bytes, void* sink) {
  (q.get_device().is_cpu() ? read_words<std::uint32_t> : read_words<Wide>)(q, memory, bytes, sink);
}

inline void read(sycl::queue& q, void* const* buffers, const std::int64_t* dims, const double*) {
  read_all(q, buffers[0], dims[0], buffers[1]);
}

inline void copy(sycl::queue& q, void* const* buffers, const std::int64_t* dims, const double*) {
  (q.get_device().is_cpu() ? copy_words<std::uint32_t> : copy_words<Wide>)(q, buffers[0], dims[0], buffers[1]);
}

// kFmaSteps fused multiply-adds on each of 16 independent chains per work-item.
inline void fma(sycl::queue& q, void* const* buffers, const std::int64_t* dims, const double*) {
  const auto* in = static_cast<const float*>(buffers[0]);
  auto* out = static_cast<float*>(buffers[1]);
  q.parallel_for(sycl::range<1>(dims[0]), [=](sycl::id<1> i) {
    const float factor = in[i];
    float chains[16];
#pragma unroll
    for (int c = 0; c < 16; ++c) chains[c] = factor + c;
#pragma unroll 8
    for (int step = 0; step < kFmaSteps; ++step) {
#pragma unroll
      for (int c = 0; c < 16; ++c) chains[c] = chains[c] * factor + factor;
    }
    float sum = 0;
#pragma unroll
    for (int c = 0; c < 16; ++c) sum += chains[c];
    out[i] = sum;
  });
}

// The least that a call can do: one read and one write.
inline void launch(sycl::queue& q, void* const* buffers, const std::int64_t*, const double*) {
  const auto* in = static_cast<const float*>(buffers[0]);
  auto* out = static_cast<float*>(buffers[1]);
  q.parallel_for(sycl::nd_range<1>(1, 1), [=](sycl::nd_item<1>) { *out = -*in; });
}

inline const std::map<std::string, decltype(&launch)> kEntries{
    {"self_test", self_test}, {"read", read}, {"copy", copy}, {"fma", fma}, {"launch", launch}};

}  // namespace probes
