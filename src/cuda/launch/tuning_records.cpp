// A record is three lines: the checksum of the kernels' sources, the choice in words, and the name of its kernel.
#include "cuda/launch/tuning_records.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "cuda/jit/cubin_cache.hpp"
#include "cuda/launch/matmul_source.hpp"
#include "cuda/layouts/bitmap/tile.hpp"
#include "cuda/plan/planner.hpp"
#include "cuda/plan/types.hpp"

namespace sievemm::gpu {
namespace {

constexpr const char* kRemedy = "Set SIEVEMM_TUNING_DIR to a folder that you may write to.";

/// No block is narrower, so all smaller counts take about as long.
constexpr std::int64_t kNarrowestTokens = 8;

/// To the nearest 5. The edges lie a little off the halves, where masks such as 7 in 8 would fall on either side.
int percent_class(double share) { return 5 * static_cast<int>(std::floor(20 * share + 0.55)); }

/// By how many whole tens of percent the heaviest row of tiles passes the mean. An uneven mask wants other ways to
/// share out work.
int unevenness_class(const plan::Problem& problem) {
  const std::span<const std::uint64_t> offsets = problem.tile_offsets;
  const std::int64_t rows = ceil_div(problem.rows, kernels::bitmap::kTileRows);
  const std::int64_t across =
      ceil_div(problem.columns, kernels::bitmap::Format{bytes_of(problem.operands.w)}.columns());
  if (rows * across == 0) return 0;
  std::uint64_t heaviest = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    heaviest = std::max(heaviest, offsets[(row + 1) * across] - offsets[row * across]);
  }
  return 10 * static_cast<int>(10 * heaviest * rows / offsets[rows * across] - 10);
}

/// The share of tiles that have a remainder, in percent, up to the next power of two.
std::uint64_t violating_class(const plan::Problem& problem) {
  const std::uint64_t tiles = problem.tile_offsets.size();
  const std::uint64_t broken = tiles - std::ranges::count(problem.tile_offsets, 0U);
  return broken == 0 ? 0 : std::min<std::uint64_t>(std::bit_ceil((100 * broken + tiles - 1) / tiles), 100);
}

std::string layout_text(const RecordKey& key) {
  switch (key.problem.operands.family) {
    case kernels::Family::two_of_four: return "2:4";
    case kernels::Family::split: return fmt::format("split up to {}% violating", violating_class(key.problem));
    case kernels::Family::dense: return "dense";
    case kernels::Family::bitmap: break;
  }
  return fmt::format("bitmap {}% sparse {}% uneven", percent_class(key.sparsity), unevenness_class(key.problem));
}

std::string key_text(const RecordKey& key, std::int64_t tokens) {
  const plan::Problem& problem = key.problem;
  const kernels::Operands operands = problem.operands;
  return fmt::format("{}, {} SMs, as sm_{}: {}, {} by {}{}{}, m={} k={} n={}", key.gpu_name, problem.multiprocessors,
                     problem.target.compute_capability, layout_text(key), name(host_type(operands.w)),
                     name(host_type(operands.x)), operands.promotes ? " promoted" : "",
                     operands.full_f32 ? " in full" : "", problem.rows, problem.columns, tokens);
}

std::string record_of(const plan::Choice& choice) {
  return fmt::format("{}\n{}\n{}\n", sources_digest(), plan::describe(choice), matmul_source(choice.config).kernel);
}

std::optional<plan::Choice> candidate_named(const std::string& record, const plan::Problem& problem) {
  for (const plan::Choice& choice : plan::candidates(problem, {})) {
    // The words rule out nearly all, and cost far less than the source.
    if (record.find(plan::describe(choice)) != std::string::npos && record == record_of(choice)) return choice;
  }
  return std::nullopt;
}

}  // namespace

std::filesystem::path TuningRecords::default_folder() {
  if (std::string chosen = environment("SIEVEMM_TUNING_DIR"); !chosen.empty()) return chosen;
  const std::filesystem::path cache = CubinCache::default_folder();
  return cache.empty() ? cache : cache / "tuning";
}

TuningRecords TuningRecords::in_use() {
  const std::string setting = lower_case(trim(environment("SIEVEMM_TUNING")));
  if (setting == "off") return TuningRecords({});
  if (!setting.empty() && setting != "on") refuse("SIEVEMM_TUNING is '{}'. Set it to on or off, or unset it.", setting);
  return TuningRecords(default_folder());
}

std::optional<plan::Choice> TuningRecords::find_for(const RecordKey& key, std::int64_t tuned_tokens) const {
  const std::string text = key_text(key, tuned_tokens);
  const std::optional<std::string> record = files_.find(text);
  if (!record) return std::nullopt;
  if (!record->starts_with(sources_digest())) {
    log_info("the tuning record for {} is from another version, and is ignored", text);
    return std::nullopt;
  }
  const std::optional<plan::Choice> choice = candidate_named(*record, key.problem);
  if (!choice) {
    log_info("the tuning record for {} names no candidate for {} tokens, and is ignored", text, key.problem.tokens);
    return std::nullopt;
  }
  const int width = choice->config.tokens;
  if (ceil_div(key.problem.tokens, width) != ceil_div(tuned_tokens, width)) return std::nullopt;
  log_info("following the tuning record for {}", text);
  return choice;
}

std::optional<plan::Choice> TuningRecords::find(const RecordKey& key) const {
  if (folder().empty()) return std::nullopt;
  for (std::int64_t tokens = key.problem.tokens;; tokens = rounded_tokens(tokens + 1)) {
    if (auto choice = find_for(key, tokens)) return choice;
    if (tokens >= kNarrowestTokens && std::has_single_bit(static_cast<std::uint64_t>(tokens))) return std::nullopt;
  }
}

void TuningRecords::require_writable() const { files_.require_writable(kRemedy); }

void TuningRecords::save(const RecordKey& key, const plan::Choice& winner) const {
  if (const std::error_code error = files_.store(key_text(key, key.problem.tokens), record_of(winner))) {
    fail("Cannot save a tuning record in {}: {}. {}", folder().string(), error.message(), kRemedy);
  }
}

plan::Choice choose(const RecordKey& key, const PlanOptions& options, const TuningRecords& records) {
  const bool names_shape = options.block || options.warp || options.instruction || options.stages || options.split_k;
  const std::optional<plan::Choice> recorded = names_shape ? std::nullopt : records.find(key);
  return recorded ? *recorded : plan::choose(key.problem, options);
}

}  // namespace sievemm::gpu
