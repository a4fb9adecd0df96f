// An accumulator that starts a tile with the sums of the tile before it.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "core/arithmetic.hpp"
#include "verify/diagnosis/causes.hpp"

namespace sievemm::verifier {
namespace {

/// The order in which one block takes the tiles of Y.
struct Walk {
  Index rows;  ///< of a tile
  Index tokens;
  bool along_rows;
  bool wraps;      ///< from the last tile of one line of tiles to the first of the next
  bool only_last;  ///< each tile inherits just the previous one's own sums
};

/// Powers of two, three times those, and the distance to the first error, where the second tile would start.
std::vector<Index> tile_sides(Index size, Index first_bad) {
  std::vector<Index> sides;
  for (Index side = 1; side < size; side *= 2) sides.insert(sides.end(), {side, 3 * side});
  sides.push_back(first_bad);
  std::erase_if(sides, [&](Index side) { return side == 0 || side >= size; });
  sides.push_back(size);
  return sides;
}

/// Adds the sums at the same place in the earlier tiles.
void inherit(const Evidence& evidence, const Walk& walk, Sums& sums, Spot spot) {
  const Index m = evidence.m();
  const Index tokens = evidence.size() / m;
  Index& inner = walk.along_rows ? spot.row : spot.token;
  Index& outer = walk.along_rows ? spot.token : spot.row;
  const Index inner_side = walk.along_rows ? walk.rows : walk.tokens;
  const Index outer_side = walk.along_rows ? walk.tokens : walk.rows;
  do {
    inner -= inner_side;
    if (inner < 0) {
      if (!walk.wraps || outer < outer_side) return;
      inner += round_up(walk.along_rows ? m : tokens, inner_side);
      outer -= outer_side;
    }
    if (spot.row >= m || spot.token >= tokens) continue;
    const Sums& earlier = evidence.product().rule().sums[spot.token * m + spot.row];
    sums = {sums.value + earlier.value, sums.magnitudes + earlier.magnitudes, sums.squares + earlier.squares};
  } while (!walk.only_last);
}

bool accumulator_fits(const Evidence& evidence, const Walk& walk) {
  // An element costs as many additions as there are tiles before it.
  constexpr std::size_t kTrials = 512;
  const auto holds = [&](Spot spot) {
    Facts facts = evidence.facts(spot);
    inherit(evidence, walk, facts.sums, spot);
    return is_ok(facts);
  };
  return std::ranges::all_of(std::array{&evidence.bad_sample(), &evidence.sample()}, [&](const auto* spots) {
    return std::ranges::all_of(std::span(*spots).first(std::min(kTrials, spots->size())), holds);
  });
}

std::vector<Walk> walks(const Evidence& evidence) {
  constexpr Index kMaxTiles = 1 << 16;
  const Index m = evidence.m();
  const Index tokens = evidence.size() / m;
  const Region& region = evidence.region();
  const std::vector<Index> row_sides = tile_sides(m, region.rows.begin);
  const std::vector<Index> token_sides = tile_sides(tokens, region.batch.begin * evidence.n() + region.tokens.begin);
  std::vector<Walk> all;
  for (const bool only_last : {false, true}) {
    for (const Index side : row_sides) all.push_back({side, tokens, true, false, only_last});
    for (const Index side : token_sides) all.push_back({m, side, false, false, only_last});
    for (const Index rows : row_sides) {
      for (const Index side : token_sides) {
        if (ceil_div(m, rows) * ceil_div(tokens, side) > kMaxTiles) continue;
        for (const bool along_rows : {true, false}) all.push_back({rows, side, along_rows, true, only_last});
      }
    }
  }
  return all;
}

}  // namespace

std::optional<Diagnosis> find_stale_accumulator(const Evidence& evidence) {
  // Among so many walks, one would fit fewer elements by chance.
  constexpr Index kFewest = 4;
  if (evidence.bad_count() < kFewest) return {};
  for (const Walk& walk : walks(evidence)) {
    if (!accumulator_fits(evidence, walk)) continue;
    std::string tile = fmt::format("{} rows by {} tokens", walk.rows, walk.tokens);
    if (!walk.wraps) tile = walk.along_rows ? fmt::format("{} rows", walk.rows) : fmt::format("{} tokens", walk.tokens);
    return Diagnosis{Cause::stale_accumulator,
                     fmt::format("The accumulator is not cleared between tiles: each tile of {} also holds the sums "
                                 "of {} before it.",
                                 tile, walk.only_last ? "the one" : "all those")};
  }
  return {};
}

}  // namespace sievemm::verifier
