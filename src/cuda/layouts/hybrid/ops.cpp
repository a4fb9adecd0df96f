#include <algorithm>
#include <array>
#include <cmath>

#include "cuda/launch/tiled_weight.hpp"
#include "cuda/layouts/bitmap/masks.hpp"
#include "cuda/layouts/bitmap/packer.hpp"
#include "cuda/layouts/bitmap/sm90_planning.hpp"
#include "cuda/layouts/hybrid/rates.hpp"
#include "cuda/layouts/hybrid/sm90_config.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/sm80.hpp"

namespace sievemm::gpu {
namespace hybrid_layout {
namespace {

namespace hybrid = kernels::hybrid;
using hybrid::kTileWeights;
using kernels::Config;
using kernels::HybridConfig;

/// K counts tiles.
struct Default {
  int rows;
  int tokens;
  int column_groups;
  int stages;
  int staged_tokens;
  bool cluster_reduction;
};

// All take a whole SM. Opening a tile is a chain of waits that only four warpgroups hide, and half an SM has registers
// for two.
// clang-format off
constexpr std::array kSm90Defaults = std::to_array<Default>({
    // M    N  K  stages  staged  cluster
    {256,   8, 1,      4,      0,  false},
    {128,   8, 2,      4,      0,   true},
    { 64,   8, 4,      3,      0,   true},
    {256,  16, 1,      4,      0,  false},
    {128,  16, 2,      4,      0,   true},
    { 64,  16, 4,      3,      0,   true},
    {256,  32, 1,      4,      0,  false},
    {128,  32, 2,      3,      0,   true},
    { 64,  32, 4,      2,      0,   true},
    {256,  64, 1,      3,      0,  false},
    {128,  64, 2,      2,      0,   true},
    { 64,  64, 2,      2,      0,   true},
    {256, 128, 1,      2,      0,  false},
    {128, 128, 1,      2,    128,  false},
    {128, 128, 1,      2,      0,   true},
    {192, 160, 1,      2,      0,  false},
});

constexpr std::array kSm80Defaults = std::to_array<plan::sm80::Default>({
    //    block            warp       stages  per SM
    {{ 64,   8, 512}, {16,   8, 512},     2,      1},
    {{ 64,  16, 512}, {16,  16, 512},     2,      1},
    {{ 64,  32, 512}, {16,  32, 512},     2,      1},
});
// clang-format on

Config config_of(kernels::Operands operands, const Default& entry) {
  return {.operands = operands,
          .rows = entry.rows,
          .tokens = entry.tokens,
          .columns = entry.column_groups * hybrid::kTileColumns,
          .stage_columns = hybrid::kTileColumns,
          .stages = entry.stages,
          .cluster_reduction = entry.cluster_reduction,
          .column_groups = entry.column_groups,
          .staged_tokens = entry.staged_tokens};
}

std::vector<Config> sm90_defaults(kernels::Operands operands) {
  std::vector<Config> configs;
  configs.reserve(kSm90Defaults.size());
  for (const Default& entry : kSm90Defaults) configs.push_back(config_of(operands, entry));
  return configs;
}

Config fit(kernels::Operands operands, TileShape block, std::optional<int> stages, bool cluster_reduction) {
  Config config =
      config_of(operands, {block.m, block.n, block.k / hybrid::kTileColumns, stages.value_or(2), 0, cluster_reduction});
  config.columns = block.k;
  return config;
}

/// Of the weights of a uniform mask: a group has one stray with three nonzeros, and two with four.
double stray_share_at(double density) { return std::pow(density, 3) - std::pow(density, 4) / 2; }

/// Of a warp in a tile. They go by the larger of two halves of its strays, and the last is not full.
double mean_steps(double stray_share) {
  const double strays = stray_share * kTileWeights / kernels::kWarpgroupWarps;
  return (strays + 0.8 * std::sqrt(strays)) / hybrid::Step::kStrays + 0.375 * (1 - std::exp(-2 * strays));
}

std::uint64_t mean_tile_bytes(const plan::LayoutProblem& problem) {
  const double filled = problem.elements() / std::max(problem.tiles(hybrid::kTileColumns * 2) * kTileWeights, 1.0);
  const double strays = problem.stray_share.value_or(stray_share_at(problem.density));
  return hybrid::tile_bytes(
      static_cast<kernels::u32>(filled * (problem.density - strays) * kTileWeights),
      static_cast<kernels::u32>(std::lround(kernels::kWarpgroupWarps * mean_steps(filled * strays))));
}

/// Where nonzeros cluster, the strays set the time. It is then that of the uniform mask that has as many.
double us(const plan::LayoutProblem& problem, std::int64_t tokens) {
  plan::LayoutProblem uniform = problem;
  uniform.stray_share.reset();
  while (stray_share_at(uniform.density) < 0.95 * problem.stray_share.value_or(0)) uniform.density += 0.005;
  return plan::tiled_us<Layout::hybrid>(uniform, tokens);
}

plan::Costs sm90_costs(const plan::Problem& problem, const Config& config) {
  const plan::Rates rates = problem.rates_of(Layout::hybrid);
  // Beside 0.21 bytes for every weight, a nonzero takes about 2.1.
  const double weights = std::max(static_cast<double>(problem.rows) * static_cast<double>(problem.columns), 1.0);
  const double density = std::clamp((static_cast<double>(problem.w_bytes) / weights - 0.21) / 2.1, 0.0, 1.0);
  const double strays_us =
      mean_steps(stray_share_at(density)) * (rates["step_us"] + rates["step_token_us"] * config.tokens);
  return bitmap_layout::sm90::costs_with(
      problem, config,
      rates[config.warpgroups() > 2 ? "expand_many_us" : "expand_us"] + rates["token_us"] * config.tokens + strays_us);
}

constexpr std::array kTypicalMasks = std::to_array<Mask>({{0.8}, {0.9}});

constexpr TiledOps kTiled{
    .sm80 = {[](kernels::Operands operands) { return plan::sm80::configs_of(operands, kSm80Defaults); },
             plan::sm80::costs},
    .sm90 = {sm90_defaults, sm90_costs},
    .fit = fit,
    .broken_rule = [](const Config& config) { return HybridConfig{config}.broken_rule(); },
    .expand = BitmapPacker<Layout::hybrid>::expand,
    .copy = copy_tiles,
    .takes_groups = false,
    .mask_class = bitmap_layout::mask_class,
    .even_offsets =
        [](const plan::LayoutProblem& problem) {
          return bitmap_layout::offsets_with(problem, mean_tile_bytes(problem));
        },
};

constexpr LayoutOps kOps{
    .layout = Layout::hybrid,
    .name = "hybrid",
    .folder = "hybrid",
    .why_unsupported = takes_16_bit_floats,
    // Where more weights are nonzero, the strays always cost more than the bitmap's other half.
    .suits = [](const plan::LayoutProblem& problem) { return problem.density < 0.35; },
    .min_bits = [](int /*element_bits*/) { return 1; },
    .bytes =
        [](const plan::LayoutProblem& problem) { return bitmap_layout::bytes_with(problem, mean_tile_bytes(problem)); },
    .us = us,
    .ways = plan::tiled_ways<Layout::hybrid>,
    .rates = kRates,
    .typical_masks = kTypicalMasks,
    .pack = BitmapPacker<Layout::hybrid>::pack,
    .restore = restore_tiles,
    .kernels = BitmapPacker<Layout::hybrid>::sources,
    .tiled = &kTiled,
};

}  // namespace
}  // namespace hybrid_layout

extern const LayoutOps kHybridOps = hybrid_layout::kOps;

}  // namespace sievemm::gpu
