// SPDX-License-Identifier: MIT
// How a work-group agrees on its first maximum.
#pragma once
#include "../../common/packs.hpp"

namespace leaders {

// A NaN is greater than any number.
struct Greater {
  float operator()(float a, float b) const {
#ifdef __NVPTX__
    return __nvvm_fmax_nan_f(a, b);
#else
    return a > b || a != a ? a : b;
#endif
  }
};

// No value is above the peak, and only a peak that is NaN has NaN beside it.
inline bool reaches(float value, float peak) { return value == peak || value != value; }

// The least `place` among the work-items that give one. Floats hold such small numbers exactly.
template <class Team>
int least_place(Team& team, bool gives, int place) {
  return -team.reduce(gives ? -static_cast<float>(place) : -packs::kInfinity, packs::Max());
}

template <class Share>
[[gnu::always_inline]] inline float peak_of(const Share& share, const typename Share::Values& values) {
  float peak = -packs::kInfinity;
  share.each([&](int i) { peak = Greater()(peak, values[i]); });
  return peak;
}

// The place of the work-group's first `peak`. A work-item's `values` begin at `start`, and the greatest is `best`.
template <class Team, class Share>
[[gnu::always_inline]] inline int place_of(float peak, Team& team, const Share& share,
                                           const typename Share::Values& values, float best, int start = 0) {
  int place = 0;
  if (reaches(best, peak)) {
#pragma unroll
    for (int i = Share::kCount - 1; i >= 0; --i) place = reaches(values[i], peak) ? share.position(i) : place;
  }
  return least_place(team, reaches(best, peak), start + place);
}

}  // namespace leaders
