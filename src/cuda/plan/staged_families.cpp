#include <algorithm>
#include <array>
#include <span>

#include "cuda/device/sm90/staged_config.hpp"
#include "cuda/plan/family.hpp"
#include "cuda/plan/staged_costs.hpp"

namespace sievemm::plan {
namespace {

using kernels::Config;
using kernels::StagedConfig;

/// Which operands a config suits.
enum class For : std::uint8_t { all, promoted, unpromoted };

/// K counts swizzle atoms, so that one list serves every type.
struct Default {
  int rows;
  int tokens;
  int atoms;
  int stages;
  int staged_tokens;
  int warpgroup_tiles;
  int multicast_ctas;
  int blocks_per_sm;
  bool cluster_reduction;
  For suits = For::all;
};

// Promoting takes a second set of accumulators, which leaves room for fewer. Blocks of one width all take half of an
// SM, or all a whole one, for the reason in bitmap/sm90_planning.cpp.
// clang-format off
constexpr std::array kTwoOfFourDefaults = std::to_array<Default>({
    // M    N  atoms  stages  staged  tiles  team  per SM  cluster
    {128,   8,     2,      4,      0,     1,    1,      2,  false},
    { 64,   8,     4,      4,      0,     1,    1,      2,   true},
    {128,  16,     2,      4,      0,     1,    1,      2,  false},
    { 64,  16,     4,      3,      0,     1,    1,      2,   true},
    {128,  32,     2,      4,      0,     1,    1,      2,  false},
    { 64,  32,     2,      5,      0,     1,    1,      2,   true},
    {128,  64,     2,      3,      0,     1,    1,      2,  false},
    { 64,  64,     2,      4,      0,     1,    1,      2,   true},
    {128, 128,     2,      3,    128,     1,    1,      1,  false},
    {128, 128,     2,      4,      0,     1,    1,      1,   true},
    {256, 128,     2,      3,     32,     2,    2,      1,  false, For::promoted},
    {128, 160,     2,      3,      0,     1,    1,      1,   true},
    {128, 160,     2,      3,    160,     1,    2,      1,  false, For::promoted},
    {256, 160,     1,      5,    160,     2,    2,      1,  false, For::unpromoted},
    {256, 192,     1,      4,     96,     2,    2,      1,  false, For::unpromoted},
    {128, 224,     1,      5,    112,     1,    2,      1,  false, For::unpromoted},
    {128, 256,     1,      5,     64,     1,    2,      1,  false, For::unpromoted},
});

constexpr std::array kDenseDefaults = std::to_array<Default>({
    {128,   8,     2,      3,      0,     1,    1,      2,  false},
    { 64,   8,     4,      2,      0,     1,    1,      2,   true},
    {128,  16,     2,      3,      0,     1,    1,      2,  false},
    { 64,  16,     4,      2,      0,     1,    1,      2,   true},
    {128,  32,     2,      2,      0,     1,    1,      2,  false},
    { 64,  32,     4,      2,      0,     1,    1,      2,   true},
    {128,  64,     2,      4,     64,     1,    1,      1,  false},
    { 64,  64,     2,      7,      0,     1,    1,      1,   true},
    {128,  64,     2,      4,      0,     1,    1,      1,   true},
    { 64,  64,     2,      6,     64,     1,    1,      1,  false, For::unpromoted},
    { 64, 128,     2,      4,    128,     1,    1,      1,  false, For::unpromoted},
    { 64, 128,     2,      4,      0,     1,    1,      1,   true, For::unpromoted},
    {128, 128,     2,      3,     64,     1,    1,      1,  false},
    {128, 128,     2,      3,      0,     1,    1,      1,   true},
    {256, 128,     1,      4,    128,     2,    2,      1,  false, For::promoted},
    { 64, 160,     1,      7,    160,     1,    1,      1,  false, For::unpromoted},
    {128, 160,     1,      6,      0,     1,    1,      1,   true},
    {128, 160,     1,      5,    160,     1,    2,      1,  false, For::promoted},
    {256, 160,     1,      4,     32,     2,    2,      1,  false, For::unpromoted},
    {128, 192,     1,      4,    192,     1,    2,      1,  false},
    {128, 208,     1,      4,    208,     1,    2,      1,  false, For::promoted},
    {128, 224,     1,      4,    112,     1,    2,      1,  false, For::unpromoted},
    {128, 256,     1,      4,    128,     1,    2,      1,  false, For::unpromoted},
});
// clang-format on

Config config_of(kernels::Operands operands, const Default& entry) {
  return {.operands = operands,
          .rows = entry.rows,
          .tokens = entry.tokens,
          .columns = entry.atoms * operands.atom_columns(),
          .stage_columns = entry.atoms * operands.atom_columns(),
          .stages = entry.stages,
          .blocks_per_sm = entry.blocks_per_sm,
          .cluster_reduction = entry.cluster_reduction,
          .warpgroup_tiles = entry.warpgroup_tiles,
          .multicast_ctas = entry.multicast_ctas,
          .staged_tokens = entry.staged_tokens};
}

kernels::BrokenRule broken_rule(const Config& config) { return StagedConfig{config}.broken_rule(); }

std::vector<Config> defaults(kernels::Operands operands) {
  std::vector<Config> configs;
  using List = std::span<const Default>;
  for (const Default& entry :
       operands.family == kernels::Family::dense ? List(kDenseDefaults) : List(kTwoOfFourDefaults)) {
    if (entry.suits != (operands.promotes ? For::unpromoted : For::promoted))
      configs.push_back(config_of(operands, entry));
  }
  return configs;
}

/// On half an SM if it can, with as many stages of X as of W.
Config fit(kernels::Operands operands, TileShape block, std::optional<int> stages, bool cluster_reduction) {
  StagedConfig config{config_of(operands, {block.m, block.n, 1, 2, 0, 1, 1, 1, cluster_reduction})};
  config.columns = config.stage_columns = block.k;
  if (config.row_tiles() >= 4 && config.row_tiles() % 2 == 0 && !cluster_reduction) config.warpgroup_tiles = 2;
  if (config.broken_shape_rule()) return config;
  for (int blocks = block.n <= 32 || config.warpgroups() == 1 ? 2 : 1; blocks >= 1; --blocks) {
    config.blocks_per_sm = blocks;
    const int pairs = (config.shared_bytes() - Config::kControlBytes) / (config.stage_bytes() + config.w_stage_bytes());
    config.stages = stages.value_or(std::clamp(pairs, 2, Config::kMaxStages));
    if (!config.broken_rule()) break;
  }
  return config;
}

}  // namespace

const KernelFamily kTwoOfFourFamily{"2:4", defaults, fit, broken_rule, staged_costs};
const KernelFamily kSplitFamily{"split", defaults, fit, broken_rule, split_costs};
const KernelFamily kDenseFamily{"dense", defaults, fit, broken_rule, staged_costs};

}  // namespace sievemm::plan
