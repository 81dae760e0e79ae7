// SPDX-License-Identifier: MIT
// The matrix engine does both products, and the scores stay in registers between them. A work-group takes queries of
// the heads that share their keys. It works on kKeys keys and values while the next ones arrive. For bf16 only.
#include "../../common/pipelines.hpp"
#include "splits.hpp"

constexpr int kWorkGroup = 128;
constexpr int kRowSteps = 1;
constexpr int kKeys = 16;
constexpr int kKeysPerSplit = 64;
constexpr int kRegisters = 256;

using matrices::kLanes, matrices::kStep, matrices::kStepRows, matrices::kWidth, packs::Pack;
using pipelines::column_of, pipelines::held_row, pipelines::kHeldRows, pipelines::kRowLanes, pipelines::row_of;
// Two lanes for each row of a step, on every device.
constexpr int kRows = kWorkGroup / 2 * kRowSteps, kKeySteps = kKeys / kStep, kStages = 2;
// Intel's compiler starts the loads of all unrolled steps at once, and then spills.
constexpr int kUnrolled = kLanes == 16 ? 1 : 8;

// The weight of a score that lies `below` the peak. Subtracting first keeps huge scores exact.
template <int HeadDim>
[[gnu::always_inline]] inline float weight(float below) {
  return pipelines::exp2(below * (HeadDim == 64 ? 0.180336880f : 0.127517431f));  // log2(e) / sqrt(HeadDim)
}

// The online softmax of one step's rows.
template <int HeadDim>
struct Softmax {
  float peaks[kHeldRows], totals[kHeldRows], fades[kHeldRows];

  [[gnu::always_inline]] void start() {
#pragma unroll
    for (int h = 0; h < kHeldRows; ++h) peaks[h] = splits::kLowest, totals[h] = 0.0f;
  }

  // Turns the scores into weights, and sets the factors by which the earlier weights fade.
  [[gnu::always_inline]] void weigh(sycl::sub_group lanes, float (&scores)[kKeySteps][kWidth]) {
    float highest[kHeldRows];
#pragma unroll
    for (int h = 0; h < kHeldRows; ++h) highest[h] = peaks[h];
#pragma unroll
    for (int i = 0; i < kKeySteps * kWidth; ++i) {
      float& peak = highest[held_row(i % kWidth)];
      peak = __builtin_fmaxf(peak, scores[i / kWidth][i % kWidth]);
    }
#pragma unroll
    for (int h = 0; h < kHeldRows; ++h) {
      highest[h] = packs::over_lanes<kRowLanes>(lanes, highest[h], packs::Max());
      fades[h] = weight<HeadDim>(peaks[h] - highest[h]);
      peaks[h] = highest[h], totals[h] *= fades[h];
    }
#pragma unroll
    for (int i = 0; i < kKeySteps * kWidth; ++i) {
      float& score = scores[i / kWidth][i % kWidth];
      totals[held_row(i % kWidth)] += score = weight<HeadDim>(score - peaks[held_row(i % kWidth)]);
    }
  }
};

// With one split it writes `out`, and else `partials`.
template <class T, int HeadDim>
void attend(sycl::queue& q, const T* query, const T* key, const T* value, T* out, float* partials,
            splits::Sizes sizes) {
  constexpr int kSteps = HeadDim / kStep;
  struct Memory {
    pipelines::Window<T, kRows, HeadDim, kWorkGroup> queries;
    pipelines::Window<T, kKeys, HeadDim, kWorkGroup> keys[kStages], values[kStages];
    T scratch[kWorkGroup * kWidth];
  };
  const unsigned sharing = sizes.heads / sizes.kv_heads, kv_heads = sizes.kv_heads, heads = sizes.heads;
  const int rows = sizes.q_len * sharing, blocks = (rows + kRows - 1) / kRows, split_count = sizes.splits;
  const int span = (sizes.kv_len + split_count - 1) / split_count, past = sizes.kv_len - sizes.q_len;
  const unsigned groups = blocks * split_count * kv_heads;
  const unsigned units = q.get_device().get_info<sycl::info::device::max_compute_units>();
  const unsigned second_end = std::min(groups, 2 * units);

  pipelines::for_groups<kWorkGroup, Memory, kRegisters>(q, groups, [=](sycl::nd_item<1> place, Memory& memory) {
    const sycl::sub_group lanes = place.get_sub_group();
    const unsigned item = place.get_local_id(0), lane = item % kLanes, own_top = item / kLanes * kStepRows * kRowSteps;
    // The last queries see most keys, so they start first, and each unit's second group is the shortest one left.
    unsigned group = place.get_group(0);
    if (group >= units && group < second_end) group = second_end - 1 - (group - units);
    const unsigned kv_head = group % kv_heads, task = group / kv_heads;
    const int split = task / blocks, top = (blocks - 1 - task % blocks) * kRows;
    // Rows past the edge repeat the last one.
    const auto row_at = [&](int r) -> unsigned { return sycl::min(top + r, rows - 1); };
    const auto place_of = [&](unsigned row) {
      return std::int64_t{row / sharing * heads + kv_head * sharing + row % sharing};
    };
    const auto end_of = [&](int r) { return sycl::min<int>(past + row_at(r) / sharing + 1, (split + 1) * span); };
    const int end = end_of(kRows - 1), all_see = end_of(own_top);

    const auto fetch = [&](int stage, int first) __attribute__((always_inline)) {
      const std::int64_t stride = std::int64_t{kv_heads} * HeadDim, at = first * stride + kv_head * HeadDim;
      if (first < end) {
        memory.keys[stage].fill(item, key + at, stride, end - first, HeadDim);
        memory.values[stage].fill(item, value + at, stride, end - first, HeadDim);
      }
      pipelines::end_stage();
    };
    fetch(0, split * span);
    memory.queries.for_packs(item, [&](int r, int s, int) {
      pipelines::copy_pack(memory.queries.at(r, s), query + place_of(row_at(r)) * HeadDim + s, top + r < rows);
    });
    fetch(1, split * span + kKeys);

    Softmax<HeadDim> own[kRowSteps];
    matrices::Sums sums[kRowSteps * kSteps];
#pragma unroll
    for (auto& step : own) step.start();
#pragma unroll
    for (auto& sum : sums) joint_matrix_fill(lanes, sum, 0.0f);
    constexpr int kPitch = decltype(memory.queries)::kPitch;

#pragma nounroll
    for (int first = split * span, stage = 0; first < end; first += kKeys, stage ^= 1) {
      pipelines::await_stages<0>(place);
      if (first > split * span) fetch(stage ^ 1, first + kKeys);

      matrices::Sums products[kRowSteps * kKeySteps];
#pragma unroll
      for (auto& product : products) joint_matrix_fill(lanes, product, 0.0f);
#pragma unroll kUnrolled
      for (int d = 0; d < HeadDim; d += kStep) {
        matrices::Left<T> asked[kRowSteps];
#pragma unroll
        for (int r = 0; r < kRowSteps; ++r)
          matrices::load(lanes, asked[r], memory.queries.at(own_top + r * kStepRows, d), kPitch);
#pragma unroll
        for (int j = 0; j < kKeySteps; ++j) {
          matrices::Right<T, true> factor;
          matrices::load(lanes, factor, memory.keys[stage].at(j * kStep, d), kPitch);
#pragma unroll
          for (int r = 0; r < kRowSteps; ++r)
            joint_matrix_mad(lanes, products[r * kKeySteps + j], asked[r], factor, products[r * kKeySteps + j]);
        }
      }

      float scores[kRowSteps][kKeySteps][kWidth];
#pragma unroll
      for (int p = 0; p < kRowSteps * kKeySteps; ++p)
        pipelines::each(lanes, products[p],
                        [&](int i, float& score) { scores[p / kKeySteps][p % kKeySteps][i] = score; });
      if (first + kKeys > all_see) {
#pragma unroll
        for (int h = 0; h < kRowSteps * kHeldRows; ++h) {
          const int visible = end_of(own_top + h / kHeldRows * kStepRows + row_of(lane, h % kHeldRows)) - first;
#pragma unroll
          for (int i = 0; i < kKeySteps * kWidth; ++i)
            if (held_row(i % kWidth) == h % kHeldRows && i / kWidth * kStep + column_of(lane, i % kWidth) >= visible)
              scores[h / kHeldRows][i / kWidth][i % kWidth] = -packs::kInfinity;
        }
      }
#pragma unroll
      for (int r = 0; r < kRowSteps; ++r) own[r].weigh(lanes, scores[r]);
#pragma unroll
      for (int p = 0; p < kRowSteps * kSteps; ++p)
        pipelines::each(lanes, sums[p], [&](int i, float& sum) { sum *= own[p / kSteps].fades[held_row(i)]; });

#pragma unroll
      for (int j = 0; j < kKeySteps; ++j) {
        matrices::Left<T> weights[kRowSteps];
#pragma unroll
        for (int r = 0; r < kRowSteps; ++r)
          pipelines::as_factor(lanes, scores[r][j], weights[r], memory.scratch + (item - lane) * kWidth);
#pragma unroll
        for (int d = 0; d < kSteps; ++d) {
          matrices::Right<T, false> factor;
          matrices::load(lanes, factor, memory.values[stage].at(j * kStep, d * kStep), kPitch);
#pragma unroll
          for (int r = 0; r < kRowSteps; ++r)
            joint_matrix_mad(lanes, sums[r * kSteps + d], weights[r], factor, sums[r * kSteps + d]);
        }
      }
    }

    pipelines::await_stages<0>(place);
#pragma unroll
    for (int r = 0; r < kRowSteps; ++r) {
      const int step_top = own_top + r * kStepRows;
      float scales[kHeldRows], *partial[kHeldRows];
#pragma unroll
      for (int h = 0; h < kHeldRows; ++h) {
        const float total = packs::over_lanes<kRowLanes>(lanes, own[r].totals[h], packs::Sum());
        const int row = step_top + row_of(lane, h);
        scales[h] = packs::divide<T>(1.0f, total), partial[h] = nullptr;
        if (split_count == 1 || top + row >= rows) continue;
        partial[h] = partials + (place_of(top + row) * split_count + split) * (HeadDim + 2);
        if (lane % kRowLanes == 0) partial[h][HeadDim] = own[r].peaks[h], partial[h][HeadDim + 1] = total;
      }
      float results[kSteps][kWidth];
#pragma unroll
      for (int d = 0; d < kSteps; ++d)
        pipelines::each(lanes, sums[r * kSteps + d], [&](int i, float& sum) { results[d][i] = sum; });
      if (split_count > 1) {
#pragma unroll
        for (int at = 0; at < kSteps * kWidth; ++at) {
          const int d = at / kWidth, i = at % kWidth;
          if (partial[held_row(i)]) partial[held_row(i)][d * kStep + column_of(lane, i)] = results[d][i];
        }
        continue;
      }
#pragma unroll
      for (int d = 0; d < kSteps; ++d) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) results[d][i] *= scales[held_row(i)];
        pipelines::put(lane, results[d], memory.queries.at(step_top, d * kStep), kPitch);
      }
    }
    if (split_count > 1) return;
    sycl::group_barrier(place.get_group());
    memory.queries.for_packs(item, [&](int r, int s, int) {
      if (top + r < rows) Pack<T>::load(memory.queries.at(r, s)).store(out + place_of(top + r) * HeadDim + s);
    });
  });
}

// A work-group takes 32 columns of a row, and its sub-groups share out the splits, so that all loads start at once.
template <class T, int HeadDim>
void merge(sycl::queue& q, const float* partials, T* out, std::int64_t rows, int count) {
  constexpr int kColumns = packs::kSubGroup, kTeams = 8, kOwn = splits::kMostSplits / kTeams,
                kParts = HeadDim / kColumns;
  packs::for_teams<kTeams * kColumns, kTeams*(kColumns + 2)>(q, rows * kParts, [=](auto team) {
    const unsigned lane = team.item() % kColumns, own = team.item() / kColumns, group = team.group();
    const unsigned column = group % kParts * kColumns + lane;
    float peaks[kOwn], totals[kOwn], sums[kOwn];
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int split = i * kTeams + own;
      const float* partial = partials + (group / kParts * count + split) * (HeadDim + 2);
      peaks[i] = splits::kLowest, totals[i] = sums[i] = 0.0f;
      if (split < count) peaks[i] = partial[HeadDim], totals[i] = partial[HeadDim + 1], sums[i] = partial[column];
    }
    const auto combine = [&] {
      float peak = peaks[0], total = 0.0f, sum = 0.0f;
#pragma unroll
      for (float each : peaks) peak = sycl::fmax(peak, each);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const float fade = weight<HeadDim>(peaks[i] - peak);
        total += fade * totals[i], sum += fade * sums[i];
      }
      peaks[0] = peak, totals[0] = total, sums[0] = sum;
    };
    static_assert(kOwn == kTeams);
    [[clang::always_inline]] combine();
    float* slots = team.slots + own * (kColumns + 2);
    slots[lane] = sums[0];
    if (lane == 0) slots[kColumns] = peaks[0], slots[kColumns + 1] = totals[0];
    sycl::group_barrier(team.place.get_group());
    if (own) return;
#pragma unroll
    for (int i = 0; i < kTeams; ++i, slots += kColumns + 2)
      sums[i] = slots[lane], peaks[i] = slots[kColumns], totals[i] = slots[kColumns + 1];
    [[clang::always_inline]] combine();
    out[group / kParts * HeadDim + column] = static_cast<T>(packs::divide<T>(sums[0], totals[0]));
  });
}

template <class T>
void attention(sycl::queue& q, const T* query, const T* key, const T* value, T* out, float* partials,
               std::int64_t q_len, std::int64_t kv_len, std::int64_t heads, std::int64_t kv_heads,
               std::int64_t head_dim) {
  if constexpr (std::is_same_v<T, sycl::ext::oneapi::bfloat16>) {
    const splits::Sizes sizes = splits::plan(q_len, kv_len, heads, kv_heads, kKeysPerSplit);
    (head_dim == 64 ? attend<T, 64> : attend<T, 128>)(q, query, key, value, out, partials, sizes);
    if (sizes.splits > 1)
      (head_dim == 64 ? merge<T, 64> : merge<T, 128>)(q, partials, out, q_len * heads, sizes.splits);
  } else {
    throw sycl::exception(sycl::errc::invalid, "this variant needs bf16");
  }
}
