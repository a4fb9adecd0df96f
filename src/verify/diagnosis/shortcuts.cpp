// Honest ways to lose more than the bounds allow.
#include <fmt/core.h>

#include <algorithm>

#include "verify/diagnosis/causes.hpp"
#include "verify/diagnosis/imitation.hpp"
#include "verify/units.hpp"

namespace sievemm::verifier {
namespace {

constexpr int kMaxPartials = 64;

struct Shortcut {
  Cause cause;
  std::string what;
  std::string option;
  VerifyOptions options;
};

const Unit& unit_with(const Evidence& evidence, const VerifyOptions& options) {
  return unit_for(evidence.w(0).dtype(), evidence.inputs().x.dtype, options);
}

/// The other Precision that the operands' types allow.
std::optional<Shortcut> tensor_core_shortcut(const Evidence& evidence) {
  const VerifyOptions& given = evidence.inputs().options;
  for (Shortcut shortcut :
       {Shortcut{Cause::tf32, "operands shortened to tf32", "--dtype tf32", given},
        Shortcut{Cause::fast_accumulation, "fp8 sums that never move to f32", "--fast-accumulation", given}}) {
    shortcut.options.precision = shortcut.cause == Cause::tf32 ? Precision::tf32 : Precision::fast_accumulation;
    if (given.precision == Precision::standard && &unit_with(evidence, shortcut.options) != &unit_with(evidence, given))
      return shortcut;
  }
  return {};
}

/// What can be allowed on top of `base`, with the narrowest bounds first.
std::vector<Shortcut> rounding_shortcuts(const Evidence& evidence, const VerifyOptions& base) {
  std::vector<Shortcut> all;
  const auto add = [&](Cause cause, std::string what, std::string option) -> Shortcuts& {
    all.push_back({cause, std::move(what), std::move(option), base});
    return all.back().options.shortcuts;
  };
  const DType y = evidence.y_dtype();
  const bool y_is_short = y == DType::f16 || y == DType::bf16;
  if (y_is_short && !evidence.operation().is_plain) {
    add(Cause::round_before_bias,
        fmt::format("a product that is rounded to {} before the rest of the epilogue", name(y)), "--round-before-bias")
        .round_before_bias = true;
  }
  if (y == DType::s32 && evidence.operation().is_plain) {
    add(Cause::sums_through_f32, "integer sums that pass through f32", "--sums-through-f32").sums_through_f32 = true;
  }
  const DType w = evidence.w(0).dtype();
  if (w != DType::bf16 && w != DType::f32 && w != DType::s8) {
    add(Cause::f16_accumulation, "sums kept in f16", "--f16-accumulation").f16_accumulation = true;
  }
  for (int parts = 2; y_is_short && parts <= std::min<Index>(kMaxPartials, evidence.k()); parts *= 2) {
    add(Cause::rounded_partials, fmt::format("split-K partial sums kept in {}", name(y)),
        fmt::format("--rounded-partials {}", parts))
        .rounded_partials = parts;
  }
  return all;
}

std::vector<Shortcut> candidate_shortcuts(const Evidence& evidence) {
  std::vector<Shortcut> all = rounding_shortcuts(evidence, evidence.inputs().options);
  if (const std::optional<Shortcut> first = tensor_core_shortcut(evidence)) {
    all.insert(all.begin(), *first);
    for (const Shortcut& second : rounding_shortcuts(evidence, first->options)) {
      all.push_back({second.cause, fmt::format("{} and {}", first->what, second.what),
                     fmt::format("{} {}", first->option, second.option), second.options});
    }
  }
  return all;
}

/// A shortcut touches all of Y, so errors of a like size must be common. Wider bounds that only cover a few outliers
/// explain nothing.
bool errors_are_widespread(const Evidence& evidence, const Hypothesis& hypothesis) {
  constexpr double kLikeSize = 1.0 / 16;
  constexpr double kCommon = 1.0 / 16;
  const auto excess = [&](Spot spot) {
    Facts facts = evidence.facts(spot);
    hypothesis(facts, spot);
    const Finding found = Output(facts).judge();
    const double beyond_rounding = found.error() - facts.format.spacing(found.reference) / 2;
    return beyond_rounding > 0 ? beyond_rounding / found.allowed.usual : 0;
  };
  double of_bad = 0;
  for (const Spot spot : evidence.bad_sample())
    of_bad += excess(spot) / static_cast<double>(evidence.bad_sample().size());
  const auto alike =
      std::ranges::count_if(evidence.sample(), [&](Spot spot) { return excess(spot) > kLikeSize * of_bad; });
  return static_cast<double>(alike) >= kCommon * static_cast<double>(evidence.sample().size());
}

/// Whether the errors are of the size and kind that the shortcut leaves on this data.
bool errors_are_in_proportion(const Evidence& evidence, const Shortcut& shortcut) {
  constexpr double kMaxRatio = 2;
  const Shortcuts& taken = shortcut.options.shortcuts;
  const Imitation at_worst{shortcut.options.precision, taken.f16_accumulation ? 1 : 0,
                           std::max(taken.rounded_partials, taken.round_before_bias ? 1 : 0)};
  const Resemblance found = compare_with(evidence, at_worst);
  if (found.is_more_uniform || (shortcut.cause != Cause::round_before_bias && !(found.ratio < kMaxRatio))) return false;
  if (shortcut.cause != Cause::f16_accumulation) return true;
  // Errors well below those of a tensor core, which rounds once in 16 products, point to a few partial sums. Errors
  // that scatter less than its do point to a factor.
  const Resemblance at_best = compare_with(evidence, {.f16_step = 16});
  return at_best.ratio > 0.7 && (!at_best.is_more_uniform || at_best.scatter > 0.5);
}

bool shortcut_fits(const Evidence& evidence, const Shortcut& shortcut) {
  const VerifyOptions& options = shortcut.options;
  const Summing summing = summing_on(unit_with(evidence, options), evidence.k(), evidence.product().sizes());
  const Hypothesis hypothesis = [&](Facts& facts, Spot spot) {
    facts.summing = summing.for_row(evidence.product().rule().nonzeros_at(spot.token, spot.row));
    facts.early = early_rounding(options.shortcuts);
  };
  // It allows just one other value for each element.
  if (shortcut.cause == Cause::sums_through_f32) return evidence.fits(hypothesis);
  // One more rounding may change few elements, but its bounds are so narrow that they cover no real fault in several.
  const bool speaks_for_itself = shortcut.cause == Cause::round_before_bias && evidence.bad_count() >= 8;
  return evidence.fits(hypothesis) && (speaks_for_itself || errors_are_widespread(evidence, hypothesis)) &&
         errors_are_in_proportion(evidence, shortcut);
}

}  // namespace

std::optional<Diagnosis> find_shortcut(const Evidence& evidence) {
  for (const Shortcut& shortcut : candidate_shortcuts(evidence)) {
    if (!shortcut_fits(evidence, shortcut)) continue;
    return Diagnosis{
        .cause = shortcut.cause,
        .explanation = fmt::format("The errors fit an honest shortcut: {}. If that is intended, {} accepts the result.",
                                   shortcut.what, shortcut.option),
        .accepted_by = shortcut.options,
        .option = shortcut.option};
  }
  return {};
}

}  // namespace sievemm::verifier
