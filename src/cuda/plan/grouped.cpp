#include "cuda/plan/grouped.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"
#include "cuda/device/scheduler/groups.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/candidates.hpp"
#include "cuda/plan/estimate.hpp"
#include "cuda/plan/work.hpp"

namespace sievemm::plan {
namespace {

/// How much the matrices' shares of the tokens differ, beside chance. No router is even.
constexpr double kUnevenness = 0.15;
/// Of the time that two blocks on one SM would take in turn.
constexpr double kPairedShare = 0.9;
/// GroupSchedule multiplies CTAs by k-tiles in 32 bits.
constexpr std::int64_t kMaxCutKTiles = 1 << 20;

/// The tokens that one matrix gets, if each goes to it by chance.
class Load {
 public:
  explicit Load(const Problem& problem)
      : most_(static_cast<double>(problem.tokens)),
        mean_(static_cast<double>(problem.grouping.tokens) / static_cast<double>(problem.grouping.matrices)),
        share_(std::min(mean_ / most_, 1.0)),
        deviation_(std::sqrt((mean_ + std::pow(kUnevenness * mean_, 2)) * (1 - share_))) {}

  double chance_of_any() const { return 1 - std::pow(1 - share_, most_); }

  double blocks(int width) const {
    if (deviation_ > 2 * width) return mean_ / width + 0.5;
    const double sure = std::max(std::floor((mean_ - 4 * deviation_) / width), 1.0);
    double count = sure - 1 + chance_of_any();
    for (double full = sure; full * width < std::min(most_, mean_ + 4 * deviation_); ++full) {
      count += std::erfc((full * width + 0.5 - mean_) / (std::numbers::sqrt2 * std::max(deviation_, 1e-3))) / 2;
    }
    return count;
  }

 private:
  double most_;
  double mean_;
  double share_;
  double deviation_;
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

/// The times of one choice's tiles.
class Waves {
 public:
  Waves(const Problem& problem, const Choice& choice)
      : problem_(problem), choice_(choice), k_tiles_(k_tiles_of(problem, choice.config)) {
    const kernels::Config& config = choice.config;
    const Load load(problem);
    const auto matrices = static_cast<double>(problem.grouping.matrices);
    const double blocks = load.blocks(config.tokens);
    tiles_ = std::max(std::round(matrices * blocks * static_cast<double>(row_blocks_of(problem, config))), 1.0);
    memory_us_ = matrices * load.chance_of_any() * static_cast<double>(problem.w_bytes) / memory_bytes_per_us(problem);
    Problem typical = problem;
    typical.tokens = config.tokens * std::llround(blocks / load.chance_of_any());
    costs_ = Work(typical, config).costs();
    if (choice.ctas_per_sm > 1) costs_.k_tile_us *= choice.ctas_per_sm * kPairedShare;
  }

  bool gains_from_cut(std::int64_t tiles) const { return last_wave_us(tiles, true) < last_wave_us(tiles, false); }

  double total_us() const {
    const auto k_tiles = static_cast<double>(k_tiles_);
    const double power_us =
        tiles_ * k_tiles * choice_.config.multicast_ctas * costs_.sustained_k_tile_us / problem_.multiprocessors;
    return costs_.start_us +
           norm({choice_.config.is_sm80() ? sm80_us() : sm90_us(), memory_us_, power_us}, costs_.norm_order);
  }

 private:
  double segment_us(std::int64_t k_tiles) const {
    return static_cast<double>(k_tiles) * costs_.k_tile_us + costs_.tile_end_us;
  }

  double adding_us(std::int64_t parts) const {
    return parts > 1 ? costs_.arrival_us + static_cast<double>(parts + 1) * costs_.move_accumulators_us : 0;
  }

  /// A few SMs can keep memory busy, and then more gain nothing.
  double last_wave_us(std::int64_t tiles, bool is_cut) const {
    if (tiles == 0) return 0;
    const double streaming_us = memory_us_ * static_cast<double>(tiles) / tiles_;
    if (!is_cut) return std::max(segment_us(k_tiles_), streaming_us);
    const auto ctas = static_cast<kernels::u32>(ctas_of(problem_, choice_));
    const std::int64_t run = kernels::GroupSchedule::of(tiles, k_tiles_, ctas, ctas).run_k_tiles;
    return std::max(segment_us(run), streaming_us) + adding_us(ceil_div(k_tiles_, run));
  }

  double sm90_us() const {
    const auto ctas = static_cast<double>(ctas_of(problem_, choice_));
    const auto rest = std::llround(std::fmod(tiles_, ctas));
    return std::floor(tiles_ / ctas) * segment_us(k_tiles_) + last_wave_us(rest, rest > 0 && gains_from_cut(rest));
  }

  double sm80_us() const {
    const double waves = std::ceil(tiles_ * choice_.parts / problem_.multiprocessors);
    return waves * (segment_us(ceil_div(k_tiles_, choice_.parts)) + adding_us(choice_.parts));
  }

  const Problem& problem_;
  const Choice& choice_;
  std::int64_t k_tiles_;
  double tiles_;
  double memory_us_;
  Costs costs_;
};

std::vector<Choice> grouped_choices(const Problem& problem, const kernels::Config& config) {
  if (!config.is_sm80()) {
    std::vector<Choice> choices{{config, Sharing::stream_k}};
    if (config.blocks_per_sm > 1) choices.push_back({config, Sharing::stream_k, 1, config.blocks_per_sm});
    return choices;
  }
  // Scratch memory goes by the most tiles that there could be.
  const std::int64_t tiles = most_token_blocks(problem.grouping, config) * row_blocks_of(problem, config);
  std::vector<Choice> choices = choices_for(config);
  std::erase_if(choices, [&](const Choice& choice) {
    return choice.parts > 1 && (choice.parts > k_tiles_of(problem, config) || tiles > problem.multiprocessors);
  });
  return choices;
}

}  // namespace

std::vector<kernels::Config> grouped_configs(kernels::Operands operands, const Target& target) {
  std::vector<kernels::Config> configs = configs_for(operands, {}, target);
  // With the most accumulators, no register is left to remember a task.
  std::erase_if(configs, [](const kernels::Config& config) {
    return config.cluster_reduction || config.accumulator_registers() >= 192;
  });
  for (kernels::Config& config : configs) config.grouped = true;
  return configs;
}

std::vector<Estimate> grouped_estimates(const Problem& problem) {
  std::vector<Estimate> all;
  const std::vector<kernels::Config> configs = grouped_configs(problem.operands, problem.target);
  const int widest = fitting_width(configs, problem.tokens);
  for (const kernels::Config& config : configs) {
    if (config.tokens > widest) continue;
    const std::int64_t blocks = most_token_blocks(problem.grouping, config) * config.multicast_ctas;
    if (blocks > std::numeric_limits<std::int32_t>::max() / row_blocks_of(problem, config)) continue;
    for (const Choice& choice : grouped_choices(problem, config)) {
      all.push_back({choice, Waves(problem, choice).total_us()});
      log_debug("{}: about {:.1f} us", describe(choice), all.back().us);
    }
  }
  if (all.empty()) {
    refuse("{} matrices of {} rows by {} tokens need more blocks than one launch has. Multiply in batches.",
           problem.grouping.matrices, problem.rows, problem.grouping.tokens);
  }
  return all;
}

Choice choose_grouped(const Problem& problem) {
  return std::ranges::min(grouped_estimates(problem), {}, &Estimate::us).choice;
}

kernels::u32 max_cut_tiles(const Problem& problem, const Choice& choice) {
  if (choice.sharing != Sharing::stream_k || k_tiles_of(problem, choice.config) > kMaxCutKTiles) return 0;
  const Waves waves(problem, choice);
  std::int64_t tiles = ctas_of(problem, choice) - 1;
  while (tiles > 0 && !waves.gains_from_cut(tiles)) --tiles;
  return static_cast<kernels::u32>(tiles);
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
