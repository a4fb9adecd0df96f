// Cuts a matrix into the bands and tiles of tile.hpp, on the host, in time that follows its rows and nonzeros.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cuda/layouts/gather/cuts.hpp"
#include "cuda/layouts/gather/rows.hpp"
#include "cuda/layouts/gather/tile.hpp"

namespace sievemm::gpu::gather_packer {

/// What the host keeps of a packed matrix.
struct Outline {
  std::int64_t bands = 0;
  std::uint32_t band_rows = 0;  ///< the most in one

  /// There is a table of shares for each power of two of parts, band after band.
  std::int64_t first_share(std::uint32_t parts) const { return bands * (parts - 1); }
};

struct Packed {
  Outline outline = {};
  std::vector<kernels::gather::Share> shares = {};
  std::vector<kernels::gather::Tile> tiles = {};
  std::vector<kernels::gather::Step> steps = {};
  std::vector<kernels::gather::Carries> carries = {};
};

/// The bands cost about the same, and so do the parts of each.
Packed pack(const GatherRows& matrix, const plan::GatherCuts& cuts);

/// Every element of a band, in row-major order.
std::vector<std::uint16_t> expand_band(const Packed& packed, std::int64_t band, std::int64_t columns);

}  // namespace sievemm::gpu::gather_packer
