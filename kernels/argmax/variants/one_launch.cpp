// SPDX-License-Identifier: MIT
// For rows enough to fill the device: one work-group walks along each, and a work-item keeps the values of its best
// step.
#include "leaders.hpp"

constexpr int kWorkGroup = 512;
constexpr int kPacks = 4;

template <class T>
void argmax(sycl::queue& q, const T* x, std::int64_t* index, std::int64_t rows, std::int64_t dim) {
  const int size = dim;
  const auto search = [&](auto aligned) {
    using Share = packs::Share<T, kWorkGroup, kPacks, aligned()>;
    packs::for_teams<kWorkGroup>(q, rows, [=](packs::Team<kWorkGroup> team) {
      const T* row = x + team.group() * size;
      typename Share::Values kept;
      float best = -packs::kInfinity;
      int start = 0;
#pragma nounroll
      for (int first = 0; first < size; first += Share::kCapacity) {
        const Share share{team.item(), size - first};
        const auto values = share.load(row + first, -packs::kInfinity);
        const float peak = leaders::peak_of(share, values);
        if (first == 0 || (best == best && !(peak <= best))) best = peak, kept = values, start = first;
      }
      const float peak = team.reduce(best, leaders::Greater());
      const int place = leaders::place_of(peak, team, Share{team.item(), size}, kept, best, start);
      if (team.item() == 0) index[team.group()] = place;
    });
  };
  packs::by_alignment(dim, search, x);
}
