// One tile in the layout of tile.hpp, to and from its nonzeros.
#pragma once

#include <cstdint>
#include <span>

#include "cuda/layouts/gather/rows.hpp"
#include "cuda/layouts/gather/tile.hpp"

namespace sievemm::gpu::gather_packer {

/// The nonzeros that one row has in one tile: at least one.
struct Stretch {
  std::uint32_t first_column;  ///< of the tile
  std::uint32_t row;           ///< within the band
  std::span<const GatherRows::Entry> entries;

  std::uint32_t segments() const {
    return (entries.size() + kernels::gather::kSegment - 1) / kernels::gather::kSegment;
  }
};

/// A tile as the host handles it.
struct TileSpan {
  std::uint32_t first_step;
  std::uint32_t steps;
  std::uint32_t first_column;
};

/// The stretches are in row order. `steps` are the whole matrix's, and the tile's own are zeroed.
kernels::gather::Carries pack_tile(const TileSpan& tile, std::span<const Stretch> stretches,
                                   kernels::gather::Step* steps);

/// Writes the tile's nonzeros into its band, whose rows are `pitch` elements apart.
void expand_tile(const TileSpan& tile, const kernels::gather::Step* steps, std::uint16_t* band, std::int64_t pitch);

}  // namespace sievemm::gpu::gather_packer
