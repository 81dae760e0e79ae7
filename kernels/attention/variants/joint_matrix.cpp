// SPDX-License-Identifier: MIT
// The matrix engine does both products. A work-group takes queries of the heads that share their keys, and stages
// kKeys keys and values at a time. Between the products, two lanes do each query's online softmax in local memory.
// For 16-bit types only.
#include "../../common/matrices.hpp"
#include "splits.hpp"

constexpr int kKeys = 32;
constexpr int kWorkGroup = 128;
constexpr int kKeysPerSplit = 128;
constexpr int kRegisters = 256;

using matrices::kLanes, matrices::kStep, matrices::kStepRows, matrices::kWidth, packs::Pack;
constexpr int kRows = kWorkGroup / 2, kScorePitch = kKeys + 4, kWeightPitch = kKeys + kWidth;

// A lane's part of the online softmax: every other pack of one query's keys.
template <class T>
struct Softmax {
  float peak = splits::kLowest, total = 0.0f;

  // Turns the first `visible` scores into weights, and returns the factor by which the earlier weights fade.
  [[gnu::always_inline]] float weigh(sycl::sub_group lanes, const float* scores, T* weights, int visible, float scale) {
    float values[kKeys / 2], highest = peak;
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) {
      const int key = i / kWidth * kStep + i % kWidth;
      const float score = Pack<float>::load(scores + key - i % 4)[i % 4];
      values[i] = key < visible ? score * scale : -packs::kInfinity;
      highest = sycl::fmax(highest, values[i]);
    }
    highest = packs::over_lanes<2>(lanes, highest, packs::Max());
    const float fade = packs::exp<T>(peak - highest);
    peak = highest;
    total *= fade;
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) total += values[i] = packs::exp<T>(values[i] - peak);
#pragma unroll
    for (int i = 0; i < kKeys / 2; i += kWidth)
      Pack<T>::of([&](int j) { return values[i + j]; }).store(weights + 2 * i);
    return fade;
  }
};

// With one split it writes `out`, and else `partials`.
template <class T, int HeadDim>
void attend(sycl::queue& q, const T* query, const T* key, const T* value, T* out, float* partials,
            splits::Sizes sizes) {
  using Queries = matrices::Slice<T, kRows, HeadDim, kWorkGroup>;
  using Keys = matrices::Slice<T, kKeys, HeadDim, kWorkGroup>;
  constexpr int kPitch = Keys::kPitch, kSteps = HeadDim / kStep;
  struct alignas(32) Memory {
    T staged[std::max(Queries::kSize, 2 * Keys::kSize)], weights[kRows * kWeightPitch];
    float scores[kRows * kScorePitch];
  };
  const int sharing = sizes.heads / sizes.kv_heads, rows = sizes.q_len * sharing, blocks = (rows + kRows - 1) / kRows;
  const int span = (sizes.kv_len + sizes.splits - 1) / sizes.splits, past = sizes.kv_len - sizes.q_len;
  const int kv_heads = sizes.kv_heads, groups = blocks * sizes.splits * kv_heads;

  matrices::for_groups<kWorkGroup, Memory, kRegisters>(q, groups, [=](auto place, Memory& memory) {
    const sycl::sub_group lanes = place.get_sub_group();
    const unsigned item = place.get_local_id(0), group = place.get_group(0);
    const int kv_head = group % kv_heads, task = group / kv_heads, split = task / blocks;
    // The last queries see most keys, so they start first. Rows past the edge repeat the last one.
    const int top = (blocks - 1 - task % blocks) * kRows, own_top = item / kLanes * kStepRows;
    const auto row_at = [&](int r) { return sycl::min(top + r, rows - 1); };
    const auto place_of = [&](int row) { return row / sharing * sizes.heads + kv_head * sharing + row % sharing; };
    const auto end_of = [&](int row) { return sycl::min(past + row / sharing + 1, (split + 1) * span); };
    const int end = end_of(row_at(kRows - 1)), own_row = item / 2, own_column = item % 2 * kWidth;
    const int own_end = end_of(row_at(own_row)) - own_column;

    Keys keys{item}, values{item};
    const auto fetch = [&](int first) __attribute__((always_inline)) {
      const auto at = [&](int r, int s) {
        return (std::int64_t{sycl::min(first + r, end - 1)} * kv_heads + kv_head) * HeadDim + s;
      };
      keys.fetch([&](int r, int s) { return Pack<T>::load(key + at(r, s)); });
      values.fetch([&](int r, int s) { return Pack<T>::load(value + at(r, s)); });
    };
    fetch(split * span);
    Queries queries{item};
    queries.fetch([&](int r, int s) { return Pack<T>::load(query + place_of(row_at(r)) * HeadDim + s); });
    queries.stage(memory.staged);
    sycl::group_barrier(place.get_group());

    matrices::Left<T> asked[kSteps];
    matrices::Sums sums[kSteps];
#pragma unroll
    for (int d = 0; d < kSteps; ++d) {
      matrices::load(lanes, asked[d], memory.staged + own_top * kPitch + d * kStep, kPitch);
      joint_matrix_fill(lanes, sums[d], 0.0f);
    }
    float* scores = memory.scores + own_top * kScorePitch;
    Softmax<T> softmax;

    for (int first = split * span; first < end; first += kKeys) {
      sycl::group_barrier(place.get_group());
      keys.stage(memory.staged);
      values.stage(memory.staged + Keys::kSize);
      sycl::group_barrier(place.get_group());
      if (first + kKeys < end) fetch(first + kKeys);
      if (top + own_top >= rows) continue;

#pragma unroll
      for (int j = 0; j < kKeys; j += kStep) {
        matrices::Sums products;
        joint_matrix_fill(lanes, products, 0.0f);
#pragma unroll
        for (int d = 0; d < kSteps; ++d) {
          matrices::Right<T, true> factor;
          matrices::load(lanes, factor, memory.staged + j * kPitch + d * kStep, kPitch);
          joint_matrix_mad(lanes, products, asked[d], factor, products);
        }
        matrices::store(lanes, products, scores + j, kScorePitch);
      }
      sycl::group_barrier(lanes);
      float* own_scores = memory.scores + own_row * kScorePitch + own_column;
      const float fade = softmax.weigh(lanes, own_scores, memory.weights + own_row * kWeightPitch + own_column,
                                       own_end - first, HeadDim == 64 ? 0.125f : 0.0883883476f);

      // Which lane holds which sum is the engine's secret, so the factors go there as a matrix.
      for (int i = 0; i < kWidth; i += 4) Pack<float>::of([&](int) { return fade; }).store(own_scores + i);
      sycl::group_barrier(lanes);
      matrices::Sums fades;
      matrices::load(lanes, fades, scores, kScorePitch);
#pragma unroll
      for (auto& sum : sums) joint_matrix_apply(lanes, fades, sum, [](float& factor, float& each) { each *= factor; });

#pragma unroll
      for (int j = 0; j < kKeys; j += kStep) {
        matrices::Left<T> weights;
        matrices::load(lanes, weights, memory.weights + own_top * kWeightPitch + j, kWeightPitch);
#pragma unroll
        for (int d = 0; d < kSteps; ++d) {
          matrices::Right<T, false> factor;
          matrices::load(lanes, factor, memory.staged + Keys::kSize + j * kPitch + d * kStep, kPitch);
          joint_matrix_mad(lanes, sums[d], weights, factor, sums[d]);
        }
      }
    }

    const float total = packs::over_lanes<2>(lanes, softmax.total, packs::Sum()), scale = packs::divide<T>(1, total);
    const std::int64_t own_place = place_of(row_at(own_row));
    float* partial = partials + (own_place * sizes.splits + split) * (HeadDim + 2);
    const bool exists = top + own_row < rows;
    sycl::group_barrier(lanes);
#pragma unroll
    for (int d = 0; d < kSteps; ++d) {
      const int column = d * kStep + own_column;
      float results[kWidth];
      matrices::unpack(lanes, sums[d], scores, results);
      if (exists && sizes.splits == 1) {
        Pack<T>::of([&](int i) { return results[i] * scale; }).store(out + own_place * HeadDim + column);
      } else if (exists) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) partial[column + i] = results[i];
      }
    }
    if (exists && sizes.splits > 1 && !own_column) partial[HeadDim] = softmax.peak, partial[HeadDim + 1] = total;
  });
}

template <class T>
void attention(sycl::queue& q, const T* query, const T* key, const T* value, T* out, float* partials,
               std::int64_t q_len, std::int64_t kv_len, std::int64_t heads, std::int64_t kv_heads,
               std::int64_t head_dim) {
  if constexpr (sizeof(T) == 2) {
    const splits::Sizes sizes = splits::plan(q_len, kv_len, heads, kv_heads, kKeysPerSplit);
    (head_dim == 64 ? attend<T, 64> : attend<T, 128>)(q, query, key, value, out, partials, sizes);
    if (sizes.splits == 1) return;
    (head_dim == 64 ? splits::merge<T, 64> : splits::merge<T, 128>)(q, partials, out, q_len * heads, sizes.splits);
  } else {
    throw sycl::exception(sycl::errc::invalid, "this variant needs a 16-bit type");
  }
}
