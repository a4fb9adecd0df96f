#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/output/verify_report.hpp"

namespace sievemm::cli {
namespace {

/// JSON has no NaN or Inf, so they become the strings "nan", "inf" and "-inf".
Json number_json(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  return value;
}

Json json_of(Range range) { return {range.begin, range.end}; }

Json json_of(const JudgedElement& element) {
  return {{"index", element.index},
          {"value", number_json(element.value)},
          {"reference", number_json(element.reference)},
          {"bound", number_json(element.bound)}};
}

Json json_of(const Diagnosis& diagnosis) {
  const auto& [batch, tokens, rows] = diagnosis.region;
  Json json = {{"cause", name(diagnosis.cause)},
               {"explanation", diagnosis.explanation},
               {"region", {{"batch", json_of(batch)}, {"tokens", json_of(tokens)}, {"rows", json_of(rows)}}}};
  if (diagnosis.is_shortcut()) json["option"] = diagnosis.option;
  if (diagnosis.factor) json["factor"] = *diagnosis.factor;
  if (diagnosis.columns) json["columns"] = json_of(*diagnosis.columns);
  return json;
}

Json peers_measures(const Difference& difference) {
  return {{"total_error", difference.total},
          {"mean_error", difference.mean()},
          {"cutlass_failures", difference.cutlass_failures}};
}

Json json_of(const ExaminedFile& result) {
  const Verification& verification = result.verification;
  Json json = {{"verdict", name(verification.verdict)},
               {"max_error", verification.max_error},
               {"worst", verification.worst ? json_of(*verification.worst) : Json()},
               {"explanation", verification.explanation},
               {"diagnosis", result.diagnosis ? json_of(*result.diagnosis) : Json()},
               {"exact", verification.exact},
               {"elements", verification.elements},
               {"suspect_elements", verification.suspect_elements},
               {"wrong_elements", verification.wrong_elements},
               {"max_error_steps", result.measures.max_error_steps},
               {"share_of_bound", number_json(result.measures.share_of_bound)},
               {"share_of_usual", number_json(result.measures.share_of_usual)}};
  json.update(peers_measures(result.measures.from_rounded));
  return json;
}

}  // namespace

Json to_json(const Findings& findings) {
  Json json = json_of(findings.results.front());
  json["device"] = name(findings.device);
  if (const auto& difference = findings.difference) {
    json["against"] = json_of(findings.results.back());
    json["both_right"] = findings.results.front().verification.ok() && findings.results.back().verification.ok();
    json["difference"] = {{"differing_elements", difference->differing},
                          {"max_error", difference->largest},
                          {"max_error_steps", difference->largest_steps}};
    json["difference"].update(peers_measures(*difference));
  }
  return json;
}

}  // namespace sievemm::cli
