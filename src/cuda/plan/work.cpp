#include "cuda/plan/work.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cuda/layouts/bitmap/tile.hpp"
#include "cuda/layouts/split/remainders.hpp"
#include "cuda/plan/family.hpp"
#include "cuda/plan/sm80.hpp"

namespace sievemm::plan {

using kernels::bitmap::kTileRows;

Work::Work(const Problem& problem, const kernels::Config& config)
    : row_blocks_(ceil_div(problem.rows, config.multicast_rows())),
      token_blocks_(ceil_div(problem.tokens, config.tokens)),
      // With k = 0 there is still a k-tile, of empty tiles, so that the bias is stored.
      k_tiles_(std::max<std::int64_t>(1, ceil_div(problem.columns, config.columns))),
      ctas_(std::min<std::int64_t>(problem.multiprocessors / config.multicast_ctas, kernels::Schedule::kMaxCutCtas)),
      costs_((config.is_sm80() ? sm80::costs : family_of(config.operands).costs)(problem, config)) {
  if (problem.operands.family == kernels::Family::split && !config.is_sm80()) {
    add_remainders(problem, config);
    return;
  }
  // With several token blocks the tensor cores set the pace, whatever a tile holds. The sm80 kernel can't share
  // work out by cost.
  if (token_blocks_ != 1 || config.is_sm80() || problem.tile_offsets.empty()) return;

  std::vector<std::uint64_t> bytes(row_blocks_ * k_tiles_);
  const std::int64_t column_tiles =
      ceil_div(problem.columns, kernels::bitmap::Format{bytes_of(problem.operands.w)}.columns());
  for (std::int64_t row = 0, tile = 0; row < ceil_div(problem.rows, kTileRows); ++row) {
    std::uint64_t* k_tiles = &bytes[row * kTileRows / config.rows * k_tiles_];
    for (std::int64_t column = 0; column < column_tiles; ++column, ++tile) {
      k_tiles[column / config.column_groups] += problem.tile_offsets[tile + 1] - problem.tile_offsets[tile];
    }
  }
  // A block gets more than an equal share, since some are always held up by expanding.
  const double bytes_per_us = 1.175 * memory_bytes_per_us(problem) / problem.multiprocessors;
  time_before_.assign(1, 0);
  for (const std::uint64_t k_tile_bytes : bytes) {
    time_before_.push_back(time_before_.back() +
                           std::max(costs_.k_tile_us, static_cast<double>(k_tile_bytes) / bytes_per_us));
  }
}

void Work::add_remainders(const Problem& problem, const kernels::Config& config) {
  // With several token blocks a CTA meets many rows, so the mean will do.
  if (token_blocks_ != 1 || problem.tile_offsets.empty()) {
    costs_.k_tile_us += violating_share(problem) * config.row_tiles() * config.stage_atoms() * costs_.remainder_us;
    return;
  }
  time_before_.assign(1, 0);
  for (const int remainders : remainders_in_k_tiles(problem, config)) {
    time_before_.push_back(time_before_.back() + costs_.k_tile_us + remainders * costs_.remainder_us);
  }
}

double Work::time_before(std::int64_t unit) const {
  return time_before_.empty() ? static_cast<double>(unit) * costs_.k_tile_us : time_before_[unit];
}

double Work::time_of(kernels::Segment segment) const {
  const std::int64_t first = segment.tile * k_tiles_;
  return time_before(first + segment.end_k_tile) - time_before(first + segment.first_k_tile);
}

}  // namespace sievemm::plan
