#include "plan/candidates.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/fail.hpp"
#include "core/log.hpp"

namespace sievemm::plan {
namespace {

using kernels::BitmapConfig;

constexpr int kMostParts = 256;

// Up to 32 tokens all leave half of the SM to the next launch, and past that none does. One that did, launched right
// behind one that did not, would find whole SMs free and put two blocks on each.
// clang-format off
constexpr std::array kDefaults = std::to_array<BitmapConfig>({
    // M    N    K  stage  stages  per SM  cluster
    {128,   8, 256,   256,      2,      2,  false},
    { 64,   8, 512,   256,      2,      2,   true},
    {128,  16, 256,   256,      2,      2,  false},
    { 64,  16, 512,   256,      2,      2,   true},
    {128,  32, 256,   256,      2,      2,  false},
    { 64,  32, 512,    64,      4,      2,   true},
    {128,  64, 256,   256,      2,      1,  false},
    { 64,  64, 512,   128,      4,      1,   true},
    {128, 128, 256,   256,      2,      1,  false},
    {256, 128, 256,   128,      3,      1,  false},
    { 64, 128, 512,    64,      4,      1,   true},
    {128, 128, 256,   128,      4,      1,   true},
    {128, 192, 256,   128,      3,      1,  false},
    {128, 256, 256,    64,      4,      1,  false},
});
// clang-format on

static_assert(std::ranges::all_of(kDefaults, [](BitmapConfig config) { return config.broken_rule().text == nullptr; }));

/// The best config for this block that keeps the rules: on half an SM, with wide stages and a roomy ring if it can. If
/// none keeps them, the least demanding one, whose broken rule is then the block's own.
BitmapConfig fit(TileShape block, std::optional<int> stages, bool cluster_sums) {
  constexpr int kRoomyRing = 80'000;  // four tiles at 50%
  BitmapConfig config{block.m, block.n, block.k, 256, 2, 1, cluster_sums};
  if (config.broken_shape_rule().text != nullptr) return config;
  const int fewest_blocks = config.warpgroups() == 1 ? 2 : 1;
  const int most_blocks = block.n <= 32 ? 2 : fewest_blocks;
  for (const int fewest_ring_bytes : {kRoomyRing, 0}) {
    for (int blocks = most_blocks; blocks >= fewest_blocks; --blocks) {
      for (const int stage_columns : {256, 128, 64}) {
        config.blocks_per_sm = blocks;
        config.stage_columns = stage_columns;
        config.stages = stages.value_or(config.fewest_stages());
        if (config.broken_rule().text == nullptr && config.ring_bytes() >= fewest_ring_bytes) return config;
      }
    }
  }
  return config;
}

std::vector<BitmapConfig> configs_asked_for(const PlanOptions& options) {
  std::vector<BitmapConfig> configs;
  for (const BitmapConfig& config : kDefaults) {
    const TileShape block{config.rows, config.tokens, config.columns};
    if (options.block && *options.block != block) continue;
    configs.push_back(options.stages.value_or(config.stages) == config.stages
                          ? config
                          : fit(block, options.stages, config.cluster_sums));
  }
  for (const bool cluster_sums : {false, true}) {
    if (options.block && std::ranges::count(configs, cluster_sums, &BitmapConfig::cluster_sums) == 0) {
      configs.push_back(fit(*options.block, options.stages, cluster_sums));
    }
  }
  return configs;
}

}  // namespace

std::span<const BitmapConfig> default_configs() { return kDefaults; }

std::vector<BitmapConfig> configs_for(const PlanOptions& options) {
  if (options.split_k && (*options.split_k < 1 || *options.split_k > kMostParts)) {
    refuse("k can't be split {} ways. Ask for 1 to {}, or leave it to the planner.", *options.split_k, kMostParts);
  }
  std::vector<BitmapConfig> configs;
  std::string refusal;
  for (const BitmapConfig& config : configs_asked_for(options)) {
    if (choices_for(config, options.split_k).empty()) continue;
    const kernels::BrokenRule rule = config.broken_rule();
    if (rule.text == nullptr) {
      configs.push_back(config);
      continue;
    }
    const std::string reason =
        fmt::format("The block {}x{}x{} can't run: {}", config.rows, config.tokens, config.columns,
                    fmt::format(fmt::runtime(rule.text), rule.value, rule.limit));
    log_debug("{}", reason);
    if (refusal.empty() || (options.block && config.cluster_sums)) refusal = reason;
  }
  if (configs.empty()) refuse("{}. Change that, or leave the block and stages to the planner.", refusal);
  return configs;
}

std::vector<Choice> choices_for(const BitmapConfig& config, std::optional<int> split_k) {
  if (config.cluster_sums) {
    std::vector<Choice> choices;
    for (int parts = 1; parts <= BitmapConfig::kMostClusterBlocks; ++parts) {
      if (split_k ? parts == *split_k : std::has_single_bit(static_cast<unsigned>(parts))) {
        choices.push_back({config, Sharing::split_k, parts});
      }
    }
    return choices;
  }
  if (!split_k) return {{config, Sharing::whole_tiles}, {config, Sharing::stream_k}};
  return {{config, *split_k == 1 ? Sharing::whole_tiles : Sharing::split_k, *split_k}};
}

}  // namespace sievemm::plan
