#include <fmt/core.h>

#include <cmath>

#include "cli/output/verify_report.hpp"
#include "core/printable.hpp"

namespace sievemm::cli {
namespace {

/// Three significant digits, but no exponent for a large number.
std::string brief(double value) {
  return value >= 1000 && value < 1e9 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

std::string steps(double count) { return fmt::format("{} step{}", brief(count), brief(count) == "1" ? "" : "s"); }

std::string shares_of_bounds(const ExaminedFile& result) {
  const Measures& measures = result.measures;
  if (std::isinf(measures.share_of_bound)) return "None: a result had to be exact, and is not.";
  if (result.verification.exact) return "None: every element must be the exact result, rounded once.";
  return fmt::format("An error reaches {}% of the most that rounding can leave, and {}% of what it rarely passes.",
                     brief(100 * measures.share_of_bound), brief(100 * measures.share_of_usual));
}

Figure total_error(const Difference& difference, std::string_view between) {
  return {"TotalError", fmt::format("{:.6g}, or {} an element. It adds up the differences {}, so it "
                                    "grows with Y.",
                                    difference.total, brief(difference.mean()), between)};
}

Figure cutlass_verdict(const Difference& difference, const CutlassRule& rule) {
  const std::string verdict =
      difference.cutlass_failures == 0
          ? "Passes"
          : fmt::format("Fails in {} of {} elements", difference.cutlass_failures, difference.elements);
  return {"CUTLASS's rule",
          fmt::format("{}. Its tolerance is relative: |a - b| < {:g} * (|a| + |b|), or < {:.3g} near 0.", verdict,
                      rule.epsilon, rule.epsilon * rule.nonzero_floor)};
}

std::string lines_of(const std::vector<Figure>& figures) {
  std::string text;
  for (const Figure& figure : figures) text += fmt::format("  {:<15} {}\n", figure.label, figure.text);
  return text;
}

std::string paragraph_of(const ExaminedFile& result, const CutlassRule& rule) {
  std::string text = fmt::format("{}: {}\n", name(result.verification.verdict), result.verification.explanation);
  if (result.diagnosis) text += fmt::format("Diagnosis: {}\n", result.diagnosis->explanation);
  return text + lines_of(figures_of(result, rule));
}

}  // namespace

std::vector<Figure> figures_of(const ExaminedFile& result, const CutlassRule& rule) {
  const Verification& verification = result.verification;
  if (verification.elements == 0) return {};
  return {
      {"Largest error", fmt::format("{:.6g} among {} elements, which is {} of {} at that size.", verification.max_error,
                                    verification.elements, steps(result.measures.max_error_steps), name(result.dtype))},
      {"Bounds", shares_of_bounds(result)},
      total_error(result.measures.from_rounded, "from the rounded reference"),
      cutlass_verdict(result.measures.from_rounded, rule)};
}

std::vector<Figure> figures_of(const Difference& difference, const CutlassRule& rule) {
  if (difference.differing == 0) return {};
  return {{"Differences",
           fmt::format("In {} of {} elements. The largest is {:.6g}, which is {} at that size.", difference.differing,
                       difference.elements, difference.largest, steps(difference.largest_steps))},
          total_error(difference, "between the two"),
          cutlass_verdict(difference, rule)};
}

std::string conclusion_of(const Findings& findings) {
  const auto word = [](const ExaminedFile& result) {
    return result.verification.ok() ? "right" : name(result.verification.verdict);
  };
  const ExaminedFile& one = findings.results.front();
  const ExaminedFile& other = findings.results.back();
  const bool are_equal = findings.difference.value().differing == 0;
  if (word(one) != word(other))
    return fmt::format("{} is {}, and {} is {}.", one.spec, word(one), other.spec, word(other));
  if (are_equal) return fmt::format("Both are {}, and they are equal.", word(one));
  return one.verification.ok() ? "Both are right: they differ only by rounding."
                               : fmt::format("Both are {}, and they differ.", word(one));
}

std::string to_text(const Findings& findings) {
  if (!findings.difference) return paragraph_of(findings.results.front(), findings.rule);
  std::string text = fmt::format("{}\n{}", printable(conclusion_of(findings)),
                                 lines_of(figures_of(*findings.difference, findings.rule)));
  for (const ExaminedFile& result : findings.results) {
    text += fmt::format("\n{} is {}", printable(result.spec), paragraph_of(result, findings.rule));
  }
  return text;
}

}  // namespace sievemm::cli
