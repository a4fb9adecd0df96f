#include "cuda/plan/candidates.hpp"

#include <algorithm>
#include <bit>

#include "core/fail.hpp"
#include "core/log.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/nearest.hpp"
#include "cuda/plan/sm80.hpp"

namespace sievemm::plan {
namespace {

using kernels::Config;

constexpr int kMaxParts = 256;

std::vector<Config> sm90_configs_asked_for(kernels::Operands operands, const PlanOptions& options) {
  const gpu::TiledOps& ops = gpu::tiled_ops_of(operands);
  std::vector<Config> configs;
  for (const Config& config : ops.sm90.defaults(operands)) {
    const TileShape block{config.rows, config.tokens, config.columns};
    if (options.block && *options.block != block) continue;
    configs.push_back(options.stages.value_or(config.stages) == config.stages
                          ? config
                          : ops.fit(operands, block, options.stages, config.cluster_reduction));
  }
  for (const bool cluster_reduction : {false, true}) {
    if (options.block && std::ranges::count(configs, cluster_reduction, &Config::cluster_reduction) == 0) {
      configs.push_back(ops.fit(operands, *options.block, options.stages, cluster_reduction));
    }
  }
  return configs;
}

}  // namespace

bool takes_sm80_kernel(kernels::Operands operands, const PlanOptions& options, const Target& target) {
  return options.warp || options.instruction || operands.full_f32 || !target.has_wgmma();
}

std::vector<Config> configs_asked_for(kernels::Operands operands, const PlanOptions& options, const Target& target) {
  return takes_sm80_kernel(operands, options, target) ? sm80::configs_asked_for(operands, target, options)
                                                      : sm90_configs_asked_for(operands, options);
}

std::string broken_rule(const Config& config, const Target& target) {
  const kernels::BrokenRule rule = config.is_sm80() ? kernels::Sm80Config{config}.broken_rule(target.shared_bytes)
                                                    : gpu::tiled_ops_of(config.operands).broken_rule(config);
  return rule ? fmt::format(fmt::runtime(rule.text), rule.value, rule.limit) : "";
}

std::string describe_shapes(const Config& config) {
  const auto spelled = [](kernels::Extents shape) { return fmt::format("{}x{}x{}", shape.m, shape.n, shape.k); };
  std::string block = spelled({config.rows, config.tokens, config.columns});
  if (!config.is_sm80()) return block;
  return fmt::format("{} in warps of {} and instructions of {}", block, spelled(config.warp),
                     spelled(config.instruction));
}

Screening screen(kernels::Operands operands, const PlanOptions& options, const Target& target) {
  const std::vector<Config> asked = configs_asked_for(operands, options, target);
  if (const int parts = options.split_k.value_or(1); parts < 1 || parts > kMaxParts) {
    return {{}, asked.front(), fmt::format("k is split {} ways, and that must be 1 to {}", parts, kMaxParts)};
  }
  Screening screening;
  for (const Config& config : asked) {
    if (choices_for(config, options.split_k).empty()) continue;
    std::string rule = broken_rule(config, target);
    if (rule.empty()) {
      screening.kept.push_back(config);
    } else if (screening.rule.empty() || (options.block && config.cluster_reduction)) {
      screening.refused = config;
      screening.rule = std::move(rule);
    }
  }
  return screening;
}

std::string refusal(const Screening& screening, const std::vector<PlanOptions>& nearest, const Target& target) {
  std::string remedy;
  for (const PlanOptions& options : nearest) remedy += fmt::format("{}, or ", as_options(options));
  return fmt::format("In the {} layout on sm_{}, the block {} can't run: {}. Use {}leave the shape to the planner.",
                     gpu::ops_of(screening.refused.operands.layout).name, target.compute_capability,
                     describe_shapes(screening.refused), screening.rule, remedy);
}

std::vector<Config> configs_for(kernels::Operands operands, const PlanOptions& options, const Target& target) {
  Screening screening = screen(operands, options, target);
  if (screening.kept.empty()) throw InputError(refusal(screening, nearest_allowed(operands, options, target), target));
  if (!screening.rule.empty()) log_debug("passed over {}: {}", describe_shapes(screening.refused), screening.rule);
  return std::move(screening.kept);
}

int fitting_width(const std::vector<Config>& configs, std::int64_t tokens) {
  int fitting = std::ranges::max(configs, {}, &Config::tokens).tokens;
  for (const Config& config : configs) {
    if (config.tokens >= tokens) fitting = std::min(fitting, config.tokens);
  }
  return fitting;
}

std::vector<Choice> choices_for(const Config& config, std::optional<int> split_k) {
  if (config.is_sm80()) {
    if (split_k) return {{config, Sharing::split_k, *split_k}};
    std::vector<Choice> choices;
    for (const int parts : {1, 2, 3, 4, 6, 8, 16}) choices.push_back({config, Sharing::split_k, parts});
    return choices;
  }
  if (config.cluster_reduction) {
    std::vector<Choice> choices;
    for (int parts = 1; parts * config.multicast_ctas <= Config::kMaxClusterBlocks; ++parts) {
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
