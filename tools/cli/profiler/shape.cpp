#include "cli/profiler/shape.hpp"

#include <algorithm>
#include <functional>

#include "api/tiles.hpp"
#include "core/fail.hpp"
#include "cuda/plan/nearest.hpp"

namespace sievemm::cli::profiler {
namespace {

using Shapes = std::vector<std::optional<TileShape>>;
using Sizes = std::vector<int>;

constexpr int kWarpgroupRows = 64;

bool has_any(const Choice& choice, std::string_view stem) {
  return std::ranges::any_of(choice.values, [&](const auto& flag) { return flag.first.starts_with(stem); });
}

Choice without(Choice choice, std::initializer_list<std::string_view> stems) {
  for (const std::string_view stem : stems) {
    std::erase_if(choice.values, [&](const auto& flag) { return flag.first.starts_with(stem); });
  }
  return choice;
}

/// Every way to fill in the sides of STEM_m, STEM_n and STEM_k that are not given.
Shapes completions(const Choice& choice, std::string_view stem, const Sizes& ms, const Sizes& ns, const Sizes& ks) {
  const auto sides = [&](char axis, const Sizes& otherwise) {
    const std::optional<int> given = choice.count(fmt::format("{}_{}", stem, axis));
    return given ? Sizes{*given} : otherwise;
  };
  Shapes shapes;
  for (const int m : sides('m', ms)) {
    for (const int n : sides('n', ns)) {
      for (const int k : sides('k', ks)) shapes.emplace_back(TileShape{m, n, k});
    }
  }
  return shapes;
}

/// What --warp would be. Where the counts don't divide the block, there is none.
Shapes warps_of(const Choice& choice, const std::optional<TileShape>& block) {
  if (!block || !has_any(choice, "warps_")) return {std::nullopt};
  Shapes warps;
  for (const std::optional<TileShape>& counts : completions(choice, "warps", {2, 4, 1}, {2, 1, 4}, {1})) {
    const auto [m, n, k] = counts.value_or(TileShape{});
    if (block->m % m == 0 && block->n % n == 0 && block->k % k == 0)
      warps.emplace_back(TileShape{block->m / m, block->n / n, block->k / k});
  }
  return warps;
}

/// The plans that fit the flags, the most usual first.
std::vector<PlanOptions> readings(PlanOptions plan, const Choice& choice) {
  if (choice.has("stages")) plan.stages = choice.count("stages");
  if (choice.has("split_k_slices")) plan.split_k = choice.count("split_k_slices");
  const bool has_block = has_any(choice, "cta_") || (has_any(choice, "warps_") && !plan.block);
  const Shapes blocks =
      has_block ? completions(choice, "cta", {128, 64}, {128, 64}, {64, 128, 32, 256}) : Shapes{plan.block};
  Shapes instructions = completions(choice, "inst", {16}, {8}, {16, 32, 64, 8, 4});
  if (!has_any(choice, "inst_")) {
    // Naming one selects the sm80 kernel, which takes blocks that the sm90 ones don't.
    if (!has_block || plan.instruction) instructions.clear();
    instructions.insert(instructions.begin(), plan.instruction);
  }
  std::vector<PlanOptions> all;
  for (const std::optional<TileShape>& instruction : instructions) {
    for (const std::optional<TileShape>& block : blocks) {
      for (const std::optional<TileShape>& warp : warps_of(choice, block)) {
        PlanOptions& reading = all.emplace_back(plan);
        reading.block = block;
        reading.instruction = instruction;
        if (warp) reading.warp = warp;
      }
    }
  }
  return all;
}

/// Two instructions of the profiler's stand for a kind of kernel here: 1x1x1 for the CUDA cores, and 64 rows for
/// Hopper's warpgroups, whose warps and instruction follow from the block.
Choice without_implied(const Choice& choice) {
  if (choice.count("inst_m") == 1) return without(choice, {"inst_"});
  return choice.count("inst_m") == kWarpgroupRows ? without(choice, {"inst_", "warps_"}) : choice;
}

void require_one_spelling(const PlanOptions& plan, const Choice& choice) {
  const auto require = [&](bool has_ours, const char* ours, const char* theirs) {
    if (has_ours && has_any(choice, theirs))
      refuse("--{} and --{}* say the same thing. Give only one of them.", ours, theirs);
  };
  require(plan.block.has_value(), "block", "cta_");
  require(plan.warp.has_value(), "warp", "warps_");
  require(plan.instruction.has_value(), "instruction", "inst_");
  require(plan.split_k.has_value(), "split-k", "split_k_s");
}

}  // namespace

PlanOptions with_shape(PlanOptions plan, const Choice& choice, Device device, const TileQuery& query,
                       std::set<std::string>& remarks) {
  require_one_spelling(plan, choice);
  const Choice named = without_implied(choice);
  const std::vector<PlanOptions> exact = readings(plan, named);
  const auto check = [&](const PlanOptions& one) { return check_tiles_on(device, query, one); };
  const auto runs = [&](const PlanOptions& one) { return plan::as_flags(one).empty() || check(one).ok(); };
  const bool is_plain = !has_any(named, "cta_") && !has_any(named, "warps_") && !has_any(named, "inst_");
  if (is_plain && !choice.is_pasted()) return exact.front();
  if (const auto found = std::ranges::find_if(exact, runs); found != exact.end()) return *found;
  const std::string rule =
      exact.empty() ? "--warps_m, --warps_n and --warps_k count warps, so each must divide its side of the block"
                    : check(exact.front()).tiles.front().reason;
  if (!choice.is_pasted()) {
    if (exact.empty()) refuse("{}. Change them, or --cta_m, --cta_n and --cta_k.", rule);
    return exact.front();  // which is refused as our own flags are, with the nearest that work
  }
  for (const Choice& less :
       {without(named, {"stages"}), without(named, {"inst_", "warps_"}), without(named, {"inst_", "warps_", "stages"}),
        without(named, {"inst_", "warps_", "stages", "cta_"})}) {
    const std::vector<PlanOptions> looser = readings(plan, less);
    if (const auto found = std::ranges::find_if(looser, runs); found != looser.end()) {
      plan = *found;
      break;
    }
  }
  const std::string flags = plan::as_flags(plan);
  remarks.insert(fmt::format("sievemm has no kernel of that shape: {}. It runs {}.", rule,
                             flags.empty() ? "its own choice" : flags));
  return plan;
}

}  // namespace sievemm::cli::profiler
