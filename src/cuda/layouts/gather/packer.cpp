#include "cuda/layouts/gather/packer.hpp"

#include <omp.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "cuda/layouts/gather/tile_packer.hpp"

namespace sievemm::gpu::gather_packer {
namespace {

using namespace kernels::gather;
using kernels::u32;
using std::int64_t;

// Estimates, in segments.
constexpr int64_t kRowCost = 1;     // the epilogue
constexpr int64_t kTileCost = 256;  // bringing a chunk of X

struct Band {
  u32 first_row = 0;
  u32 rows = 0;
  std::vector<Stretch> stretches = {};  ///< by tile, then by row
  std::vector<TileSpan> tiles = {};
  u32 first_tile = 0;
};

template <class Visit>
void for_each_stretch(std::span<const GatherRows::Entry> entries, u32 row, u32 chunk_columns, const Visit& visit) {
  while (!entries.empty()) {
    const u32 first = entries.front().column / chunk_columns * chunk_columns;
    const auto end = std::ranges::lower_bound(entries, first + chunk_columns, {}, &GatherRows::Entry::column);
    visit(Stretch{first, row, {entries.begin(), end}});
    entries = {end, entries.end()};
  }
}

/// The cost of all that comes before each pair of rows, and the total. Bands keep pairs whole, for the epilogue.
std::vector<int64_t> running_costs(const GatherRows& matrix, u32 chunk_columns) {
  std::vector<int64_t> costs(ceil_div(matrix.rows(), 2) + 1);
  for (int64_t row = 0; row < matrix.rows(); ++row) {
    int64_t& cost = costs[row / 2 + 1];
    cost += kRowCost;
    for_each_stretch(matrix.row(row), 0, chunk_columns, [&](const Stretch& stretch) { cost += stretch.segments(); });
  }
  std::partial_sum(costs.begin(), costs.end(), costs.begin());
  return costs;
}

/// Each band takes as many pairs as fit `max_cost`, and at least one.
std::vector<Band> bands_within(const std::vector<int64_t>& costs, int64_t max_cost, int64_t rows, int64_t max_rows) {
  std::vector<Band> bands;
  for (int64_t first = 0; first < rows; first += bands.back().rows) {
    const auto start = costs.begin() + first / 2;
    const int64_t pairs = std::upper_bound(start, costs.end(), *start + max_cost) - start - 1;
    const int64_t count = std::min({std::max<int64_t>(pairs, 1) * 2, max_rows, rows - first});
    bands.push_back({static_cast<u32>(first), static_cast<u32>(count)});
  }
  return bands;
}

/// The dearest band is as cheap as it can be.
std::vector<Band> cut_rows(const GatherRows& matrix, const plan::GatherCuts& cuts) {
  const std::vector<int64_t> costs = running_costs(matrix, cuts.chunk_columns);
  const auto bands = [&](int64_t cost) { return bands_within(costs, cost, matrix.rows(), cuts.max_band_rows); };
  const bool is_even = std::ssize(bands(costs.back() / std::max<int64_t>(cuts.bands, 1) * 5 / 4)) <= cuts.bands;
  const int64_t wanted = is_even ? cuts.bands : cuts.uneven_bands;
  int64_t low = 0;
  int64_t high = costs.back();
  while (low < high) {
    const int64_t middle = std::midpoint(low, high);
    std::ssize(bands(middle)) <= wanted ? high = middle : low = middle + 1;
  }
  return bands(low);
}

std::span<const Stretch> stretches_at(const Band& band, u32 first_column) {
  const auto found = std::ranges::equal_range(band.stretches, first_column, {}, &Stretch::first_column);
  return {found.begin(), found.end()};
}

void find_tiles(const GatherRows& matrix, u32 chunk_columns, Band& band) {
  for (u32 row = 0; row < band.rows; ++row) {
    for_each_stretch(matrix.row(band.first_row + row), row, chunk_columns,
                     [&](const Stretch& stretch) { band.stretches.push_back(stretch); });
  }
  std::ranges::stable_sort(band.stretches, {}, &Stretch::first_column);
  for (auto next = band.stretches.begin(); next != band.stretches.end();) {
    const u32 first_column = next->first_column;
    int64_t segments = 0;
    for (; next != band.stretches.end() && next->first_column == first_column; ++next) segments += next->segments();
    band.tiles.push_back({0, static_cast<u32>(ceil_div(segments, kWarpTracks)), first_column});
  }
}

/// How many of the tiles come nearest to half of their cost.
std::size_t first_half(std::span<const TileSpan> tiles) {
  const auto cost = [](const TileSpan& tile) { return kTileCost + int64_t{tile.steps} * kWarpTracks; };
  int64_t lead = 0;  // of the second half over the first
  for (const TileSpan& tile : tiles) lead += cost(tile);
  std::size_t count = 0;
  while (count < tiles.size() && lead >= cost(tiles[count])) lead -= 2 * cost(tiles[count++]);
  return count;
}

/// Halves a run of a band's tiles until there are that many parts.
void add_shares(Packed& packed, const Band& band, std::span<const TileSpan> tiles, u32 parts) {
  if (parts > 1) {
    const std::size_t half = first_half(tiles);
    add_shares(packed, band, tiles.first(half), parts / 2);
    add_shares(packed, band, tiles.subspan(half), parts / 2);
    return;
  }
  Share& share = packed.shares.emplace_back();
  share.rows = band.rows;
  share.first_row = band.first_row;
  if (tiles.empty()) return;
  share.first_tile = band.first_tile + (tiles.data() - band.tiles.data());
  share.end_tile = share.first_tile + tiles.size();
  share.first = packed.tiles[share.first_tile];
  share.first_step = tiles.front().first_step;
  share.end_step = packed.tiles[share.end_tile - 1].end_step;
}

/// Gives each tile its place, and makes room for them all.
void place_tiles(std::vector<Band>& bands, Packed& packed) {
  int64_t steps = 0;
  for (Band& band : bands) {
    band.first_tile = packed.tiles.size();
    for (TileSpan& tile : band.tiles) {
      tile.first_step = static_cast<u32>(steps);
      steps += tile.steps;
      packed.tiles.push_back({static_cast<u32>(steps), tile.first_column});
    }
  }
  if (steps > std::numeric_limits<std::int32_t>::max()) {
    refuse("In the gather layout W takes {} bytes, past the limit of 1 TiB. Split the matrix.", steps * sizeof(Step));
  }
  packed.steps.resize(steps);
  packed.carries.resize(packed.tiles.size());
}

}  // namespace

Packed pack(const GatherRows& matrix, const plan::GatherCuts& cuts) {
  std::vector<Band> bands = cut_rows(matrix, cuts);
  Packed packed{{.bands = std::ssize(bands)}};
  const int threads = omp_get_max_threads();
  for_each_in_parallel(std::span(bands), threads, [&](Band& band) { find_tiles(matrix, cuts.chunk_columns, band); });
  place_tiles(bands, packed);
  for_each_in_parallel(bands, threads, [&](const Band& band) {
    for (u32 index = band.first_tile; const TileSpan& tile : band.tiles) {
      packed.carries[index++] = pack_tile(tile, stretches_at(band, tile.first_column), packed.steps.data());
    }
  });
  for (u32 parts = 1; parts <= cuts.max_parts; parts *= 2) {
    for (const Band& band : bands) add_shares(packed, band, band.tiles, parts);
  }
  for (const Band& band : bands) packed.outline.band_rows = std::max(packed.outline.band_rows, band.rows);
  return packed;
}

std::vector<std::uint16_t> expand_band(const Packed& packed, int64_t band, int64_t columns) {
  const Share& whole = packed.shares[band];
  std::vector<std::uint16_t> elements(whole.rows * columns);
  u32 step = whole.first_step;
  for (const Tile& tile : std::span(packed.tiles).subspan(whole.first_tile, whole.end_tile - whole.first_tile)) {
    expand_tile({step, tile.end_step - step, tile.first_column}, packed.steps.data(), elements.data(), columns);
    step = tile.end_step;
  }
  return elements;
}

}  // namespace sievemm::gpu::gather_packer
