#include "cuda/plan/grouped.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "cuda/device/scheduler/groups.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/candidates.hpp"
#include "cuda/plan/work.hpp"

namespace sievemm::plan {
namespace {

/// How much the matrices' shares of the tokens differ, beside chance. No router is even.
constexpr double kUnevenness = 0.1;
/// Past this, a launch gains more from a second block on each SM than from leaving that half to the next launch.
constexpr double kLongLaunchBytes = 50e6;
/// What one block gets from memory beside many others.
constexpr double kBlockBytesPerUs = 38'000;
/// GroupSchedule multiplies CTAs by k-tiles in 32 bits.
constexpr std::int64_t kMaxCutKTiles = 1 << 20;

/// What a matrix gets, if each token goes to it by chance.
struct Load {
  explicit Load(const Problem& problem) {
    const auto most = static_cast<double>(problem.tokens);
    const auto matrices = static_cast<double>(problem.grouping.matrices);
    const double mean = std::min(static_cast<double>(problem.grouping.tokens) / matrices, most);
    const double deviation = std::sqrt((mean + std::pow(kUnevenness * mean, 2)) * (1 - mean / most));
    busy = std::llround(std::clamp(mean + 1.5 * deviation, 1.0, most));
    used_matrices = matrices * (1 - std::pow(1 - mean / most, most));
  }

  std::int64_t busy;  ///< few matrices get more tokens
  double used_matrices;
};

std::int64_t row_blocks_of(const Problem& problem, const kernels::Config& config) {
  return ceil_div(problem.rows, config.multicast_rows());
}

std::int64_t ctas_of(const Problem& problem, const Choice& choice) {
  return std::int64_t{problem.multiprocessors} / choice.config.multicast_ctas * choice.ctas_per_sm;
}

/// Each matrix with a token may leave one block partly empty.
std::int64_t most_token_blocks(Grouping run, const kernels::Config& config) {
  const std::int64_t used = std::min(run.matrices, run.tokens);
  return used + (run.tokens - used) / config.tokens;
}

}  // namespace

std::vector<kernels::Config> grouped_configs(kernels::Operands operands, const Target& target) {
  const auto own_list = gpu::tiled_ops_of(operands).sm90.grouped;
  const bool has_own = own_list != nullptr && !takes_sm80_kernel(operands, {}, target);
  std::vector<kernels::Config> configs;
  for (kernels::Config config : has_own ? own_list(operands) : configs_for(operands, {}, target)) {
    config.grouped = true;
    const bool is_new_width = configs.empty() || configs.back().tokens != config.tokens;
    if (!config.cluster_reduction && is_new_width) configs.push_back(config);
  }
  return configs;
}

Choice choose_grouped(const Problem& problem) {
  const Load load(problem);
  const std::vector<kernels::Config> configs = grouped_configs(problem.operands, problem.target);
  const kernels::Config config =
      *std::ranges::find(configs, fitting_width(configs, load.busy), &kernels::Config::tokens);
  const std::int64_t token_blocks = most_token_blocks(problem.grouping, config);
  if (token_blocks * config.multicast_ctas >
      std::numeric_limits<std::int32_t>::max() / row_blocks_of(problem, config)) {
    refuse("{} matrices of {} rows by {} tokens need more blocks than one launch has. Multiply in batches.",
           problem.grouping.matrices, problem.rows, problem.grouping.tokens);
  }
  if (config.is_sm80()) {
    constexpr std::int64_t kMinPartKTiles = 4;
    const std::int64_t room =
        std::int64_t{problem.multiprocessors} * config.blocks_per_sm / (token_blocks * row_blocks_of(problem, config));
    const std::int64_t parts =
        std::min({room, k_tiles_of(problem, config) / kMinPartKTiles, std::int64_t{kernels::kMaxRunsInATile}});
    return {config, Sharing::split_k, std::max(static_cast<int>(parts), 1)};
  }
  // One block of a dense W keeps memory busy by itself.
  const bool is_long = load.used_matrices * static_cast<double>(problem.w_bytes) > kLongLaunchBytes;
  return {config, Sharing::stream_k, 1, is_long && !problem.operands.is_dense() ? config.blocks_per_sm : 1};
}

kernels::u32 max_cut_tiles(const Problem& problem, const Choice& choice) {
  const kernels::Config& config = choice.config;
  const std::int64_t k_tiles = k_tiles_of(problem, config);
  if (choice.sharing != Sharing::stream_k || k_tiles > kMaxCutKTiles) return 0;
  const std::int64_t token_blocks = ceil_div(Load(problem).busy, config.tokens);
  Problem one_block = problem;
  one_block.tokens = config.tokens;
  const Costs costs = Work(one_block, config).costs();
  const double tile_bytes =
      static_cast<double>(problem.w_bytes) / static_cast<double>(row_blocks_of(problem, config) * token_blocks);
  const double whole_us = std::max(static_cast<double>(k_tiles * choice.ctas_per_sm) * costs.k_tile_us,
                                   tile_bytes / config.multicast_ctas / kBlockBytesPerUs);
  const auto ctas = static_cast<kernels::u32>(ctas_of(problem, choice));
  const auto cut_us = [&](kernels::u32 tiles) {
    const std::int64_t run = kernels::GroupSchedule::of(tiles, k_tiles, ctas, ctas).run_k_tiles;
    const double adding_us =
        costs.arrival_us + static_cast<double>(ceil_div(k_tiles, run) + 1) * costs.move_accumulators_us;
    // Where the whole tiles keep memory busy already, more SMs gain nothing.
    return adding_us + std::max(whole_us * static_cast<double>(run) / static_cast<double>(k_tiles),
                                tiles * tile_bytes / memory_bytes_per_us(problem));
  };
  kernels::u32 tiles = ctas - 1;
  while (tiles > 0 && cut_us(tiles) >= whole_us) --tiles;
  return tiles;
}

kernels::Schedule grouped_schedule(const Problem& problem, const Choice& choice, Grouping run) {
  kernels::Schedule schedule{};
  schedule.row_blocks = row_blocks_of(problem, choice.config);
  schedule.k_tiles = k_tiles_of(problem, choice.config);
  schedule.ctas = ctas_of(problem, choice);
  if (choice.config.is_sm80()) {
    schedule.token_blocks = most_token_blocks(run, choice.config);
    schedule.parts = choice.parts;
    schedule.ctas = schedule.tiles() * schedule.parts;
  }
  return schedule;
}

}  // namespace sievemm::plan
