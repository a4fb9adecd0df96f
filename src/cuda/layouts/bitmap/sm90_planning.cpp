#include "cuda/layouts/bitmap/sm90_planning.hpp"

#include <algorithm>
#include <array>

#include "core/arithmetic.hpp"
#include "cuda/layouts/bitmap/sm90_config.hpp"
#include "cuda/plan/work.hpp"

namespace sievemm::gpu::bitmap_layout::sm90 {
namespace {

using kernels::BitmapConfig;
using kernels::Config;

/// K counts tiles and a stage atoms, so that one list serves every type.
struct Default {
  int rows;
  int tokens;
  int column_groups;
  int stage_atoms;
  int stages;
  int blocks_per_sm;
  bool cluster_reduction;
};

// Up to 32 tokens all leave half of the SM to the next launch, and past that none does. One that did, launched right
// behind one that did not, would find whole SMs free and put two blocks on each.
// clang-format off
constexpr std::array kDefaults = std::to_array<Default>({
    // M    N  K  atoms  stages  per SM  cluster
    {128,   8, 1,     4,      2,      2,  false},
    { 64,   8, 2,     4,      2,      2,   true},
    {128,  16, 1,     4,      2,      2,  false},
    { 64,  16, 2,     4,      2,      2,   true},
    {128,  32, 1,     4,      2,      2,  false},
    { 64,  32, 2,     1,      4,      2,   true},
    {128,  64, 1,     4,      2,      1,  false},
    {256,  64, 1,     4,      3,      1,  false},
    { 64,  64, 2,     2,      4,      1,   true},
    {128,  96, 1,     4,      2,      1,  false},
    { 64,  96, 2,     1,      4,      1,   true},
    {128, 128, 1,     4,      2,      1,  false},
    {256, 128, 1,     2,      3,      1,  false},
    { 64, 128, 2,     1,      4,      1,   true},
    {128, 128, 1,     2,      4,      1,   true},
    {128, 160, 1,     2,      3,      1,  false},
    {128, 160, 1,     2,      3,      1,   true},
    {128, 192, 1,     2,      3,      1,  false},
    {128, 224, 1,     1,      4,      1,  false},
    {128, 256, 1,     1,      4,      1,  false},
});
// clang-format on

int tile_columns(kernels::Operands operands) { return kernels::bitmap::Format{operands.stored_bytes()}.columns(); }

Config config_of(kernels::Operands operands, const Default& entry) {
  return {.operands = operands,
          .rows = entry.rows,
          .tokens = entry.tokens,
          .columns = entry.column_groups * tile_columns(operands),
          .stage_columns = entry.stage_atoms * operands.atom_columns(),
          .stages = entry.stages,
          .blocks_per_sm = entry.blocks_per_sm,
          .cluster_reduction = entry.cluster_reduction,
          .column_groups = entry.column_groups};
}

/// Of each k-tile, through the output tiles in order.
std::vector<std::uint64_t> bytes_in_k_tiles(const plan::Problem& problem, const Config& config) {
  using kernels::bitmap::kTileRows;
  const std::int64_t k_tiles = plan::k_tiles_of(problem, config);
  const std::int64_t column_tiles = ceil_div(problem.columns, tile_columns(problem.operands));
  std::vector<std::uint64_t> bytes(ceil_div(problem.rows, config.rows) * k_tiles);
  for (std::int64_t row = 0, tile = 0; row < ceil_div(problem.rows, kTileRows); ++row) {
    std::uint64_t* in_row = &bytes[row * kTileRows / config.rows * k_tiles];
    for (std::int64_t column = 0; column < column_tiles; ++column, ++tile) {
      in_row[column / config.column_groups] += problem.tile_offsets[tile + 1] - problem.tile_offsets[tile];
    }
  }
  return bytes;
}

}  // namespace

/// Promoting takes a second set of accumulators, for which the largest blocks have no room.
std::vector<Config> defaults(kernels::Operands operands) {
  std::vector<Config> configs;
  for (Default entry : kDefaults) {
    // An 8-bit tile has twice the codes, and beside 32 tokens too few fit half of an SM.
    if (bytes_of(operands.w) == 1 && entry.tokens == 32)
      entry = {entry.rows, 32, entry.column_groups, 4, 2, 1, entry.cluster_reduction};
    if (!operands.promotes || entry.rows * entry.tokens <= 128 * 128) configs.push_back(config_of(operands, entry));
  }
  return configs;
}

/// On half an SM, with wide stages and a roomy ring if it can.
Config fit(kernels::Operands operands, TileShape block, std::optional<int> stages, bool cluster_reduction) {
  constexpr int kRoomyRing = 80'000;  // four tiles at 50%
  BitmapConfig config{
      config_of(operands, {block.m, block.n, block.k / tile_columns(operands), 4, 2, 1, cluster_reduction})};
  config.columns = block.k;
  if (config.broken_shape_rule()) return config;
  const int min_blocks = config.warpgroups() == 1 ? 2 : 1;
  const int max_blocks = block.n <= 32 ? 2 : min_blocks;
  for (const int min_ring_bytes : {kRoomyRing, 0}) {
    for (int blocks = max_blocks; blocks >= min_blocks; --blocks) {
      for (const int atoms : {4, 2, 1}) {
        config.blocks_per_sm = blocks;
        config.stage_columns = atoms * operands.atom_columns();
        config.stages = stages.value_or(config.min_stages());
        if (!config.broken_rule() && config.w_bytes() >= min_ring_bytes) return config;
      }
    }
  }
  return config;
}

kernels::BrokenRule broken_rule(const Config& config) { return BitmapConfig{config}.broken_rule(); }

/// Expanding W and multiplying share the SM's issue slots.
plan::Costs costs(const plan::Problem& problem, const Config& config) {
  const plan::Rates rates = problem.rates_of(Layout::bitmap);
  const double expanding_us = rates[config.warpgroups() > 2 ? "expand_many_us" : "expand_us"] *
                              (bytes_of(config.operands.w) == 1 ? rates["expand_8_bit"] : 1);
  const double waiting_us = config.stage_atoms() == 1 ? rates["wait_us"] : 0;
  return costs_with(problem, config, expanding_us + waiting_us + rates["token_us"] * config.tokens);
}

plan::Costs costs_with(const plan::Problem& problem, const Config& config, double tile_us) {
  const plan::Rates rates = problem.rates_of(config.operands.layout);
  const double k_tile_us = std::max(config.warpgroups(), 2) * tile_us;
  const double move_us = config.accumulator_bytes() / rates["accumulator_bytes_per_us"];
  plan::Costs result{.k_tile_us = k_tile_us,
                     .sustained_k_tile_us = k_tile_us / (config.tokens >= 128 ? rates["sustained_clock"] : 1),
                     .start_us = rates[config.blocks_per_sm > 1 ? "shared_start_us" : "start_us"],
                     .tile_end_us = move_us,
                     .move_accumulators_us = move_us,
                     .cluster_us = rates["cluster_us"],
                     .cluster_block_us = rates["cluster_block_us"],
                     .arrival_us = rates["arrival_us"],
                     .norm_order = 1000};
  result.each_k_tile_us = each_k_tile_us(problem, config, k_tile_us, rates["memory_share"]);
  return result;
}

std::vector<double> each_k_tile_us(const plan::Problem& problem, const Config& config, double k_tile_us,
                                   double memory_share) {
  // With several blocks of tokens the tensor cores set the pace, whatever a tile holds.
  if (problem.tokens > config.tokens || problem.tile_offsets.empty()) return {};
  const double bytes_per_us = memory_share * memory_bytes_per_us(problem) / problem.multiprocessors;
  std::vector<double> times;
  for (const std::uint64_t bytes : bytes_in_k_tiles(problem, config)) {
    times.push_back(std::max(k_tile_us, static_cast<double>(bytes) / bytes_per_us));
  }
  return times;
}

}  // namespace sievemm::gpu::bitmap_layout::sm90
