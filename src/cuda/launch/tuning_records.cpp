// A record is three lines: the checksum of the kernels' sources, the choice in words, and the name of its kernel.
#include "cuda/launch/tuning_records.hpp"

#include <bit>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "cuda/jit/cubin_cache.hpp"
#include "cuda/launch/matmul_source.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/planner.hpp"
#include "cuda/plan/quantization.hpp"
#include "cuda/plan/types.hpp"

namespace sievemm::gpu {
namespace {

constexpr const char* kRemedy = "Set SIEVEMM_TUNING_DIR to a folder that you may write to.";

/// No block is narrower, so all smaller counts take about as long.
constexpr std::int64_t kNarrowestTokens = 8;

std::string layout_text(const RecordKey& key) {
  const Layout layout = key.problem.operands.layout;
  const auto mask_class = tiled_ops_of(key.problem.operands).mask_class;
  std::string text(ops_of(layout).name);
  if (mask_class != nullptr) text += fmt::format(" {}", mask_class(key.problem, key.sparsity));
  return key.problem.operands.is_quantized() ? fmt::format("{}, {}", text, describe(key.problem.operands.quantization))
                                             : text;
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
  const std::optional<plan::Choice> recorded = plan::names_shape(options) ? std::nullopt : records.find(key);
  return recorded ? *recorded : plan::choose(key.problem, options);
}

}  // namespace sievemm::gpu
