#include "cuda/plan/planner.hpp"

#include <algorithm>
#include <limits>

#include "core/fail.hpp"
#include "core/log.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/candidates.hpp"
#include "cuda/plan/estimate.hpp"
#include "cuda/plan/quantization.hpp"
#include "cuda/plan/scheduler.hpp"

namespace sievemm::plan {
namespace {

constexpr std::int64_t kMaxBlocks = std::numeric_limits<std::int32_t>::max();
/// Schedule::cut() multiplies parts by k-tiles in 32 bits.
constexpr std::int64_t kMaxPartKTiles = std::numeric_limits<std::uint32_t>::max();

/// Keeps the blocks that are about as wide as the tokens: the narrowest that holds them all, and past 32 tokens also
/// those that need a few blocks for them.
void drop_unfitting_widths(std::vector<kernels::Config>& configs, std::int64_t tokens) {
  const int fitting = fitting_width(configs, tokens);
  std::erase_if(configs,
                [&](const auto& config) { return config.tokens > fitting || config.tokens < std::min(fitting, 64); });
}

/// Calls visit(choice, work) for each candidate.
template <class Visit>
void visit_candidates(const Problem& problem, const PlanOptions& options, const Visit& visit) {
  std::vector<kernels::Config> configs = configs_for(problem.operands, options, problem.target);
  drop_unfitting_widths(configs, problem.tokens);
  for (const kernels::Config& config : configs) {
    const Work work(problem, config);
    std::optional<Choice> last;
    for (Choice choice : choices_for(config, options.split_k)) {
      if (work.tiles() * choice.parts * config.multicast_ctas > kMaxBlocks) continue;
      choice.parts =
          static_cast<int>(std::min({std::int64_t{choice.parts}, work.k_tiles(), kMaxPartKTiles / work.k_tiles()}));
      if (!last || last->sharing != choice.sharing || last->parts != choice.parts) visit(choice, work);
      last = choice;
    }
  }
}

/// Whether it fills the halves of SMs that are meant for the next launch. That can gain 10% in a row of equal layers,
/// which is what a trial times, and lose 25% among the different layers of a model.
bool crowds_sms(const Problem& problem, const Choice& choice) {
  const kernels::Config& config = choice.config;
  if (config.is_sm80() || config.blocks_per_sm == 1) return false;
  const kernels::Schedule schedule = make_schedule(Work(problem, config), choice.sharing, choice.parts);
  return std::int64_t{schedule.ctas} * config.multicast_ctas > problem.multiprocessors;
}

}  // namespace

std::vector<Choice> candidates(const Problem& problem, const PlanOptions& options) {
  std::vector<Choice> all;
  visit_candidates(problem, options, [&](const Choice& choice, const Work& /*work*/) { all.push_back(choice); });
  return all;
}

std::vector<Estimate> estimates(const Problem& problem, const PlanOptions& options) {
  std::vector<Estimate> all;
  visit_candidates(problem, options, [&](const Choice& choice, const Work& work) {
    all.push_back({choice, work.tiles() > 0 ? estimate_us(problem, work, choice) : 0});
    log_debug("{}: about {:.1f} us", describe(choice), all.back().us);
  });
  if (all.empty()) {
    refuse("{} rows by {} tokens need more than the {} blocks of one launch. Multiply in batches.", problem.rows,
           problem.tokens, kMaxBlocks);
  }
  return all;
}

std::vector<Estimate> worth_timing(const Problem& problem) {
  std::vector<Estimate> ranked = estimates(problem, {});
  std::ranges::stable_sort(ranked, {}, &Estimate::us);
  const auto crowds = [&](const Estimate& one) { return crowds_sms(problem, one.choice); };
  ranked.erase(std::remove_if(ranked.begin() + 1, ranked.end(), crowds), ranked.end());
  return ranked;
}

bool names_shape(const PlanOptions& options) {
  return options.block || options.warp || options.instruction || options.stages || options.split_k;
}

Choice choose(const Problem& problem, const PlanOptions& options) {
  return std::ranges::min(estimates(problem, options), {}, &Estimate::us).choice;
}

std::string describe(const Choice& choice) {
  const kernels::Config& config = choice.config;
  std::string sharing = choice.sharing == Sharing::stream_k ? "stream-K" : "whole tiles";
  if (choice.parts > 1)
    sharing = fmt::format("split-K {}{}", choice.parts, config.cluster_reduction ? " in a cluster" : "");
  if (config.multicast_ctas > 1) sharing += fmt::format(", X shared by {} blocks", config.multicast_ctas);
  if (choice.ctas_per_sm > 1) sharing += fmt::format(", {} blocks an SM", choice.ctas_per_sm);
  if (config.grouped) sharing += ", grouped";
  std::string kind(gpu::ops_of(config.operands.layout).name);
  if (config.operands.is_quantized())
    kind += fmt::format(" {}", name(gpu::options_of(config.operands.quantization).format));
  return fmt::format("{} {}, {} stages, {}", kind, describe_shapes(config), config.stages, sharing);
}

std::string way_name(const Choice& choice) {
  return describe(choice) + (choice.config.cluster_reduction && choice.parts == 1 ? " in a cluster" : "");
}

}  // namespace sievemm::plan
