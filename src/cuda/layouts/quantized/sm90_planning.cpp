#include "cuda/layouts/quantized/sm90_planning.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "cuda/layouts/bitmap/sm90_config.hpp"
#include "cuda/layouts/bitmap/sm90_planning.hpp"
#include "cuda/layouts/quantized/sm90_config.hpp"

namespace sievemm::gpu::quantized_layout::sm90 {
namespace {

using kernels::Config;
using kernels::Operands;
using kernels::QuantizedConfig;

/// The blocks of one width all take half of an SM, or all a whole one: see plan/staged.hpp.
struct Default {
  int rows;
  int tokens;
  int columns;
  int column_groups;
  int stage_columns;
  int stages;
  int staged_tokens;
  int warpgroup_tiles;
  int multicast_ctas;
  int blocks_per_sm;
  bool cluster_reduction;
};

// clang-format off
constexpr std::array kDefaults = std::to_array<Default>({
    // M    N     K  groups  stage  stages  staged  tiles  multicast  per SM  cluster
    {128,   8,  256,      1,   256,      6,      0,     1,         1,      2,  false},
    { 64,   8,  512,      2,   256,      5,      0,     1,         1,      2,   true},
    {128,  16,  256,      1,   256,      4,      0,     1,         1,      2,  false},
    { 64,  16,  512,      2,   256,      3,      0,     1,         1,      2,   true},
    { 64,  16,  384,      3,   128,      4,      0,     1,         1,      2,   true},
    {128,  32,  256,      1,   128,      4,      0,     1,         1,      2,  false},
    { 64,  32,  512,      2,   128,      3,      0,     1,         1,      2,   true},
    {128,  64,  128,      1,   128,      3,      0,     1,         1,      2,  false},
    { 64,  64,  256,      2,    64,      4,      0,     1,         1,      2,   true},
    {128,  96,  256,      1,   128,      5,     96,     1,         1,      1,  false},
    { 64,  96,  256,      2,   128,      4,      0,     1,         1,      1,   true},
    {128, 128,  256,      1,   128,      4,    128,     1,         1,      1,  false},
    {128, 128,  256,      1,   128,      5,      0,     1,         1,      1,   true},
    { 64, 128,  256,      2,   128,      3,      0,     1,         1,      1,   true},
    {128, 160,  128,      1,    64,      6,    160,     1,         1,      1,  false},
    {128, 160,  128,      1,    64,      7,      0,     1,         1,      1,   true},
    {128, 192,  128,      1,    64,      6,     96,     1,         2,      1,  false},
    {128, 224,  128,      1,    64,      6,     32,     1,         2,      1,  false},
    {128, 256,  128,      1,    64,      5,     64,     1,         2,      1,  false},
});

// A batch has tiles enough for tall blocks, in which more warpgroups convert side by side and share X.
constexpr std::array kGrouped = std::to_array<Default>({
    {128,   8,  256,      1,   256,      6,      0,     1,         1,      2,  false},
    {128,  16,  256,      1,   256,      4,      0,     1,         1,      2,  false},
    {256,  32,  256,      1,   256,      4,      0,     1,         1,      1,  false},
    {256,  64,  128,      1,   128,      5,     64,     1,         1,      1,  false},
    {256,  80,  128,      1,   128,      5,     80,     1,         1,      1,  false},
    {192, 128,  128,      1,   128,      4,     64,     1,         1,      1,  false},
    {192, 160,  128,      1,    64,      6,     32,     1,         1,      1,  false},
    {128, 256,  128,      1,    64,      5,     64,     1,         2,      1,  false},
});

constexpr std::array kBitmapDefaults = std::to_array<Default>({
    {128,   8,  512,      1,   256,      4,      0,     1,         1,      2,  false},
    { 64,   8, 1024,      2,   256,      3,      0,     1,         1,      2,   true},
    {128,  16,  512,      1,   256,      3,      0,     1,         1,      2,  false},
    { 64,  16, 1024,      2,   256,      3,      0,     1,         1,      2,   true},
    {128,  32,  512,      1,   256,      4,      0,     1,         1,      1,  false},
    {256,  32,  512,      1,   256,      3,      0,     1,         1,      1,  false},
    { 64,  32, 1024,      2,   256,      3,      0,     1,         1,      1,   true},
    {128,  64,  512,      1,   256,      3,      0,     1,         1,      1,  false},
    { 64,  64, 1024,      2,   128,      3,      0,     1,         1,      1,   true},
    {128, 128,  512,      1,    64,      5,      0,     1,         1,      1,  false},
    {128, 128,  512,      1,    64,      5,      0,     1,         1,      1,   true},
    {128, 192,  512,      1,    64,      4,      0,     1,         1,      1,  false},
    {128, 256,  512,      1,    64,      3,      0,     1,         1,      1,  false},
});
// clang-format on

Config config_of(Operands operands, const Default& entry) {
  return {.operands = operands,
          .rows = entry.rows,
          .tokens = entry.tokens,
          .columns = entry.columns,
          .stage_columns = entry.stage_columns,
          .stages = entry.stages,
          .blocks_per_sm = entry.blocks_per_sm,
          .cluster_reduction = entry.cluster_reduction,
          .column_groups = entry.column_groups,
          .warpgroup_tiles = entry.warpgroup_tiles,
          .multicast_ctas = entry.multicast_ctas,
          .staged_tokens = entry.staged_tokens};
}

/// The list is for dense 4-bit codes. Larger tiles get a shorter k-tile, or else less of X, until three stages of W
/// fit. Smaller ones leave a cluster, whose blocks read as much of X as of W, another stage of that.
Config adapted(Operands operands, const Default& entry) {
  constexpr int kWStages = 3;
  QuantizedConfig config{config_of(operands, entry)};
  if (config.column_groups > 1 && config.stages < 4) ++config.stages;
  if (config.w_stages() < kWStages) config.stages = entry.stages;
  while (config.w_stages() < kWStages && config.tiles_across() % (2 * config.column_groups) == 0) {
    config.columns /= 2;
    if (config.stage_columns <= config.columns / config.column_groups) continue;
    config.stage_columns /= 2;
    config.stages = 2 * config.stages - 1;
  }
  while (config.w_stages() < kWStages && config.stages > 3) --config.stages;
  return config;
}

/// That a thread spends on a fragment, as counted in converters.cuh and scales.cuh.
double instructions_of(const Operands& operands) {
  const kernels::Quantization& how = operands.quantization;
  const bool is_f16 = operands.x == kernels::Type::f16;
  double count = 12;
  if (how.is_integer()) count = is_f16 ? 9 : 5 + 1.25 * how.bits();
  if (how.scales != kernels::Scales::of_row || !is_f16 || !how.is_integer()) count += 4;
  if (how.can_fuse()) count = (is_f16 ? 10 : 9) + 3.0 * operands.fragment_columns() / how.group;
  if (how.scales == kernels::Scales::by_column) count += 80;
  if (how.scales == kernels::Scales::in_tile) {
    const double each_group = (how.scales_as_they_are(operands.x) ? 2 : 6) + (how.has_zero_points ? 7 : 0);
    count += each_group * operands.fragment_columns() / how.group;
  }
  return count + (operands.is_expanded() ? 20 : 0) + 4;
}

/// Looking up each column's group takes more registers than the widest blocks have, or one on half an SM.
std::vector<Default> within_registers(Operands operands, std::span<const Default> list) {
  std::vector<Default> entries(list.begin(), list.end());
  if (operands.quantization.scales != kernels::Scales::by_column) return entries;
  std::erase_if(entries, [](const Default& entry) { return entry.tokens > 192 || entry.rows > 128; });
  for (Default& entry : entries) entry.blocks_per_sm = 1;
  return entries;
}

std::vector<Config> configs_of(Operands operands, std::span<const Default> list) {
  std::vector<Config> configs;
  for (const Default& entry : within_registers(operands, list)) {
    if (const Config config = adapted(operands, entry); !broken_rule(config)) configs.push_back(config);
  }
  return configs;
}

}  // namespace

std::vector<Config> defaults(Operands operands) { return configs_of(operands, kDefaults); }

std::vector<Config> grouped(Operands operands) {
  const bool has_tall_blocks = operands.quantization.scales != kernels::Scales::by_column;
  return has_tall_blocks ? configs_of(operands, kGrouped) : defaults(operands);
}

std::vector<Config> bitmap_defaults(Operands operands) {
  std::vector<Config> configs;
  for (const Default& entry : within_registers(operands, kBitmapDefaults)) {
    const kernels::BitmapConfig config{config_of(operands, entry)};
    if (!config.broken_rule()) configs.push_back(config);
  }
  return configs;
}

/// On half an SM if it can, with X and W equally far ahead.
Config fit(Operands operands, TileShape block, std::optional<int> stages, bool cluster_reduction) {
  const int stage_columns = block.n > 128 ? operands.atom_columns() : kernels::Quantization::kTileColumns;
  QuantizedConfig config{
      config_of(operands, {block.m, block.n, block.k, 1, stage_columns, 2, 0, 1, 1, 1, cluster_reduction})};
  if (config.row_tiles() >= 4 && config.row_tiles() % 2 == 0 && !cluster_reduction) config.warpgroup_tiles = 2;
  if (config.broken_shape_rule()) return config;
  for (int blocks = block.n <= 32 || config.warpgroups() == 1 ? 2 : 1; blocks >= 1; --blocks) {
    config.blocks_per_sm = blocks;
    const int room = config.shared_bytes() - Config::kControlBytes;
    const int w_share = config.w_stage_bytes() / (block.k / stage_columns);
    const int most =
        std::min(room / (config.stage_bytes() + w_share), (room - 2 * config.w_stage_bytes()) / config.stage_bytes());
    config.stages = stages.value_or(std::clamp(most, 2, Config::kMaxStages));
    if (!config.broken_rule()) break;
  }
  return config;
}

kernels::BrokenRule broken_rule(const Config& config) { return QuantizedConfig{config}.broken_rule(); }

plan::Costs costs(const plan::Problem& problem, const Config& config) {
  const plan::Rates rates = problem.rates_of(config.operands.layout).prefixed(kRatePrefix);
  const double fragments = config.row_tiles() * config.column_groups * config.fragments();
  const double weights = static_cast<double>(problem.rows) * static_cast<double>(problem.columns);
  const double w_bytes =
      static_cast<double>(problem.w_bytes) * std::min(config.rows * config.columns / std::max(weights, 1.0), 1.0);
  const double x_bytes = 2.0 * std::min<double>(config.tokens, static_cast<double>(problem.tokens)) * config.columns;

  const double latency = config.warpgroups() > 2 ? 1 : rates["few_warps"] * 2 / config.warpgroups();
  const double converting_us = fragments * instructions_of(config.operands) * rates["instruction_us"] * latency;
  const double multiplying_us = fragments * config.tokens * rates["work_us"];
  const double taking_in_us = (w_bytes + x_bytes / config.multicast_ctas) / rates["intake_bytes_per_us"];
  const double order = rates["overlap_order"];
  const double working_us =
      std::pow(std::pow(converting_us, order) + std::pow(multiplying_us, order) + std::pow(taking_in_us, order),
               1 / order) +
      rates["wait_us"] * config.fragments() / config.stage_fragments();
  const double block_bytes_per_us = rates["memory_share"] * memory_bytes_per_us(problem) / problem.multiprocessors;
  const double streaming_us = problem.tokens <= config.tokens ? w_bytes / block_bytes_per_us : 0;
  // Beside these, other layers take whole SMs. Behind one of them, some SMs would get two of these blocks.
  const double doubling_up = config.blocks_per_sm > 1 && problem.tokens > config.tokens ? 1.3 : 1;
  const double move_us = config.accumulator_bytes() / rates["accumulator_bytes_per_us"];
  return {.k_tile_us = doubling_up * std::max(working_us, streaming_us),
          .sustained_k_tile_us = fragments * config.tokens * rates["sustained_work_us"] +
                                 (w_bytes + x_bytes / config.multicast_ctas) / rates["sustained_bytes_per_us"],
          .start_us = rates[config.blocks_per_sm > 1 ? "shared_start_us" : "start_us"],
          .tile_end_us = rates["tile_end_moves"] * move_us,
          .move_accumulators_us = move_us,
          .cluster_us = rates["cluster_us"],
          .large_cluster_us = rates["large_cluster_us"],
          .arrival_us = rates["arrival_us"],
          .norm_order = rates["norm_order"],
          .each_k_tile_us = bitmap_layout::sm90::each_k_tile_us(problem, config, working_us, rates["memory_share"])};
}

}  // namespace sievemm::gpu::quantized_layout::sm90
