#include "cuda/layouts/gather/squares.hpp"

#include <algorithm>
#include <ranges>

#include "cuda/layouts/gather/tile.hpp"

namespace sievemm::gpu::gather_packer {

using kernels::u16;
using kernels::u32;

void SquareDealer::load(u32 track, std::span<const GatherRows::Entry> entries, u32 first_column, u32 segments) {
  Pile& pile = piles_[track];
  pile.count = std::ssize(entries);
  pile.places = std::int64_t{segments} * kernels::gather::kSegment;
  for (const auto [column, bits] : entries) {
    const auto position = static_cast<u16>(kernels::gather::position_of(column - first_column));
    pile.items[position % kBanks].push_back({position, bits});
  }
}

Item SquareDealer::Pile::take(BankCounts& used, u32 passes) {
  // The bank is in the low bits, so that no branch depends on the mask.
  std::size_t best = 0;
  for (u32 bank = 0; bank < kBanks; ++bank) {
    best = std::max(best, (items[bank].size() * kBanks + bank) * std::size_t{used[bank] < passes});
  }
  if (best < kBanks) return {};
  const u32 bank = best % kBanks;
  const Item item = items[bank].back();
  items[bank].pop_back();
  ++used[bank];
  --count;
  return item;
}

SquareDealer::Square SquareDealer::deal() {
  // A track near its end has the least choice, so it chooses first.
  std::array<u32, kTracks> order{0, 1, 2, 3};
  std::ranges::sort(order, {}, [&](u32 track) { return piles_[track].places * kTracks + track; });
  for (Pile& pile : piles_) pile.places = std::max<std::int64_t>(pile.places - 2, 0);

  Square square{};
  BankCounts used{};
  u32 passes = 0;
  do {
    ++passes;
    for (const u32 track : order) {
      for (Item& item : square[track]) {
        if (item.bits == 0) item = piles_[track].take(used, passes);
      }
    }
  } while (std::ranges::any_of(piles_, [](const Pile& pile) { return pile.count > pile.places; }));

  for (Item& item : square | std::views::join) {
    if (item.bits == 0) ++used[item.position = std::ranges::min_element(used) - used.begin()];
  }
  return square;
}

}  // namespace sievemm::gpu::gather_packer
