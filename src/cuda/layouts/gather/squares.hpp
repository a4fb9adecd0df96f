// Orders the nonzeros of four tracks so that ldmatrix finds each square of eight in different banks.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "cuda/layouts/gather/rows.hpp"

namespace sievemm::gpu::gather_packer {

/// A nonzero, or padding if it has no bits.
struct Item {
  std::uint16_t position = 0;
  std::uint16_t bits = 0;
};

class SquareDealer {
 public:
  static constexpr std::uint32_t kTracks = 4;
  using Square = std::array<std::array<Item, 2>, kTracks>;

  /// Gives a track, which has dealt all that it had, entries for that many segments.
  void load(std::uint32_t track, std::span<const GatherRows::Entry> entries, std::uint32_t first_column,
            std::uint32_t segments);

  /// The next two items of each track. A track without entries gives padding.
  Square deal();

 private:
  /// A square takes one pass if no two of its positions are equal modulo this.
  static constexpr std::uint32_t kBanks = 8;
  using BankCounts = std::array<std::uint32_t, kBanks>;

  struct Pile {
    std::array<std::vector<Item>, kBanks> items;
    std::int64_t count = 0;
    std::int64_t places = 0;  ///< that are left for them

    /// From the fullest of the banks that the square has used fewer than `passes` times, if one has any.
    Item take(BankCounts& used, std::uint32_t passes);
  };

  std::array<Pile, kTracks> piles_;
};

}  // namespace sievemm::gpu::gather_packer
