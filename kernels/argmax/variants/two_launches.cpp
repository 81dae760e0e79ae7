// SPDX-License-Identifier: MIT
// A work-group finds the leader of one piece of a row, so that a few long rows still fill the device. A second launch
// chooses among each row's leaders.
#include "leaders.hpp"

constexpr int kWorkGroup = 256;
constexpr int kPacks = 4;

template <class T>
void argmax(sycl::queue& q, const T* x, std::int64_t* index, float* peaks, std::int64_t* places, std::int64_t rows,
            std::int64_t dim) {
  using namespace leaders;
  constexpr int kPiece = kWorkGroup * kPacks * packs::Pack<T>::kWidth;
  static_assert(kPiece >= 1024, "the scratch arguments have one entry for every 1024 elements");
  const std::uint32_t pieces = (dim + kPiece - 1) / kPiece;

  const auto find_leaders = [&](auto aligned) {
    using Share = packs::Share<T, kWorkGroup, kPacks, aligned()>;
    packs::for_teams<kWorkGroup>(q, rows * pieces, [=](packs::Team<kWorkGroup> team) {
      const std::uint32_t piece = team.group();
      const std::int64_t first = std::int64_t{piece % pieces} * kPiece;
      const Share share{team.item(), dim - first < kPiece ? static_cast<int>(dim - first) : kPiece};
      const auto values = share.load(x + piece / pieces * dim + first, -packs::kInfinity);
      const float best = peak_of(share, values), peak = team.reduce(best, Greater());
      const int place = place_of(peak, team, share, values, best);
      if (team.item() == 0) peaks[piece] = peak, places[piece] = first + place;
    });
  };
  packs::by_alignment(dim, find_leaders, x);

  packs::for_teams<packs::kSubGroup>(q, rows, [=](packs::Team<packs::kSubGroup> team) {
    const std::int64_t start = team.group() * pieces;
    float best = -packs::kInfinity;
    int leader = 0;
    for (std::uint32_t i = team.item(); i < pieces; i += packs::kSubGroup) {
      if (best == best && !(peaks[start + i] <= best)) best = peaks[start + i], leader = i;
    }
    leader = least_place(team, reaches(best, team.reduce(best, Greater())), leader);
    if (team.item() == 0) index[team.group()] = places[start + leader];
  });
}
