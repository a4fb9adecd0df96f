#include "io/checkpoint/quantization.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <regex>

#include "io/contents.hpp"

namespace sievemm::io {
namespace {

constexpr std::size_t kMaxPatternLength = 4096;

/// As Python's re.match does.
bool matches(const std::string& layer, const std::string& pattern) {
  if (std::max(layer.size(), pattern.size()) > kMaxPatternLength) {
    refuse("The target '{}' or the layer's name is past the limit of {} characters.", excerpt(pattern),
           kMaxPatternLength);
  }
  try {
    // Without backtracking, so that no pattern can take exponential time.
    const std::regex expression(pattern, std::regex::ECMAScript | std::regex_constants::__polynomial);
    return std::regex_search(layer, expression, std::regex_constants::match_continuous);
  } catch (const std::regex_error&) {
    refuse("sievemm can't read the regular expression '{}' among the targets. List the layers by name instead.",
           excerpt(pattern));
  }
}

const Rule* find_rule(const std::vector<Rule>& rules, const std::vector<std::string>& names) {
  for (const std::string& layer : names) {
    auto rule = std::ranges::find(rules, layer, &Rule::target);
    if (rule != rules.end()) return &*rule;
    rule = std::ranges::find_if(rules, [&](const Rule& one) {
      return one.target.starts_with(kRegex) && matches(layer, one.target.substr(kRegex.size()));
    });
    if (rule != rules.end()) return &*rule;
  }
  const auto by_class = std::ranges::find(rules, kEveryLayer, &Rule::target);
  return by_class != rules.end() ? &*by_class : nullptr;
}

/// Targets have the names of the model that was quantised, which need not be those in its files. So they count only
/// if the rules differ.
template <class Scheme>
Scheme scheme_for(const std::vector<Rule>& rules, Scheme Rule::* part, const std::vector<std::string>& names,
                  const Scheme& without_rule) {
  if (rules.empty()) return {};
  if (std::ranges::all_of(rules, [&](const Rule& rule) { return rule.*part == rules[0].*part; })) return rules[0].*part;
  const Rule* rule = find_rule(rules, names);
  return rule != nullptr ? rule->*part : without_rule;
}

}  // namespace

Quantization::Quantization(std::string entry) : entry_(std::move(entry)) {
  if (!entry_.empty()) rules_ = read_rules(parse_python_object(entry_));
}

void Quantization::require_known() const {
  if (!rules_.why_unknown.empty()) refuse("{} {}", rules_.why_unknown, kQuantizationRemedy);
}

WeightScheme Quantization::weights_of(const std::vector<std::string>& names) const {
  return scheme_for(rules_.quantized, &Rule::weights, names, {});
}

InputScheme Quantization::inputs_of(const std::vector<std::string>& names) const {
  require_known();
  return scheme_for(rules_.quantized, &Rule::inputs, names,
                    {.why_unknown = fmt::format("The {} differ, and none has it among its targets.", kGroups)});
}

bool Quantization::rounds_only_inputs(const std::vector<std::string>& names) const {
  return find_rule(rules_.only_inputs, names) != nullptr;
}

}  // namespace sievemm::io
