#include "io/checkpoint/quantization.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <regex>

#include "core/text.hpp"
#include "io/contents.hpp"

namespace sievemm::io {
namespace {

constexpr const char* kSparsity = "sparsity_config";
constexpr const char* kGroups = "config_groups";
constexpr const char* kCompressedTensors = "compressed-tensors";
constexpr const char* kModelOpt = "modelopt";
constexpr std::string_view kRegex = "re:";
constexpr std::size_t kMaxPatternLength = 4096;

std::string word_of(const Json& object, const char* key) { return lower_case(text_of(member(object, key))); }

std::string in_quotes(const Json& value) { return excerpt(value.is_string() ? text_of(value) : value.dump()); }

void require_known_sparsity(const Json& sparsity) {
  if (is_one_of(word_of(sparsity, "format"), {"", "dense", "sparse-bitmask", "sparse-24-bitmask"})) return;
  refuse(
      "Its {} has the format '{}', and sievemm reads sparse-bitmask, sparse-24-bitmask and dense. Decompress it first.",
      kSparsity, in_quotes(sparsity["format"]));
}

/// These store a value in each element, and its scale beside it.
std::string why_unknown_format(const Json& holder) {
  if (is_one_of(word_of(holder, "format"),
                {"", "dense", "fakequant", "int-quantized", "float-quantized", "naive-quantized", "mixed-precision",
                 "sparse-bitmask", "sparse-24-bitmask"})) {
    return {};
  }
  return fmt::format("Its quantisation has the format '{}', which sievemm does not read.", in_quotes(holder["format"]));
}

/// compressed-tensors lets a group size or a block's shape stand for the strategy.
std::string strategy_of(const Json& arguments) {
  if (std::string stated = word_of(arguments, "strategy"); !stated.empty()) return stated;
  if (!member(arguments, "block_structure").is_null()) return "block";
  const Json& group = member(arguments, "group_size");
  if (group.is_null()) return "tensor";
  return group == -1 ? "channel" : "group";
}

std::string why_unknown_weights(const Json& weights) {
  if (!is_one_of(word_of(weights, "type"), {"", "int", "float"})) {
    return fmt::format("Its weights have the type '{}', and sievemm reads int and float.", in_quotes(weights["type"]));
  }
  const std::string strategy = strategy_of(weights);
  if (strategy == "tensor" || strategy == "channel") return {};
  return fmt::format("Its weights have {} scales, and sievemm has one for a tensor or a row.", excerpt(strategy));
}

bool is_set(const Json& flag, bool unless_stated) {
  return flag.is_null() ? unless_stated : flag != false && flag != 0 && lower_case(text_of(flag)) != "false";
}

void read_inputs(const Json& inputs, Scheme& scheme) {
  const Json& bits = member(inputs, "num_bits");
  const std::string type = word_of(inputs, "type");
  const std::string strategy = strategy_of(inputs);
  const bool is_dynamic = is_set(member(inputs, "dynamic"), false);
  scheme.input_type = type == "float" ? DType::e4m3 : DType::s8;
  if (!inputs.is_object() || !is_one_of(type, {"", "int", "float"})) {
    scheme.why_not_run = fmt::format("Its input_activations are '{}', which sievemm does not know.", in_quotes(inputs));
  } else if (!bits.is_null() && bits != 8) {
    scheme.why_not_run =
        fmt::format("Its input_activations have num_bits {}, and sievemm rounds to 8.", in_quotes(bits));
  } else if (!is_set(member(inputs, "symmetric"), true)) {
    scheme.why_not_run = "Its input_activations are not symmetric, and sievemm rounds without a zero point.";
  } else if (strategy == "tensor") {
    scheme.rounding = is_dynamic ? InputRounding::tensor : InputRounding::fixed;
  } else if (strategy == "token" && is_dynamic) {
    scheme.rounding = InputRounding::token;
  } else {
    scheme.why_not_run = fmt::format("Its input_activations have {} {} scales, which sievemm does not apply.",
                                     is_dynamic ? "dynamic" : "static", excerpt(strategy));
  }
}

Scheme read_scheme(const Json& group) {
  Scheme scheme = {.has_zero_points = !is_set(member(member(group, "weights"), "symmetric"), true),
                   .rounding = InputRounding::none};
  if (const Json& inputs = member(group, "input_activations"); !inputs.is_null()) read_inputs(inputs, scheme);
  if (!member(group, "output_activations").is_null()) {
    scheme.why_not_run = "Its output_activations are quantised, and sievemm does not round a layer's output.";
  }
  return scheme;
}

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

}  // namespace

Json without_sparsity(const Json& entry) {
  const std::string method = word_of(entry, kMethod);
  if (method == kModelOpt) return entry;
  constexpr const char* kNested = "quantization_config";  // early versions of compressed-tensors
  const bool unnamed = method.empty() && (entry.contains(kSparsity) || entry.contains(kNested));
  if (method != kCompressedTensors && method != "sparseml" && !unnamed) {
    refuse("Its {} is '{}', and sievemm reads only its own, {} and {}. {}", kMethod, in_quotes(member(entry, kMethod)),
           kCompressedTensors, kModelOpt, kQuantizationRemedy);
  }
  if (!member(entry, "transform_config").empty()) {
    refuse("It has a transform_config, and sievemm does not rotate weights or activations. {}", kQuantizationRemedy);
  }
  require_known_sparsity(member(entry, kSparsity));
  Json rest = member(entry, kNested).is_object() ? member(entry, kNested) : entry;
  if (member(rest, kGroups).empty() && member(rest, "kv_cache_scheme").empty() && why_unknown_format(rest).empty()) {
    return nullptr;
  }
  rest[kMethod] = kCompressedTensors;
  rest[kSparsity] = Json::object();
  return rest;
}

std::string modelopt_entry(std::string_view file) {
  Json entry = parse_python_object(file);
  entry[kMethod] = kModelOpt;
  return python_text(entry);
}

Quantization::Quantization(std::string entry) : entry_(std::move(entry)) {
  if (entry_.empty()) return;
  const Json object = parse_python_object(entry_);
  if (word_of(object, kMethod) != kModelOpt) {
    read_groups(object);
    return;
  }
  const Json& algorithm = member(object.contains("quantization") ? object["quantization"] : object, "quant_algo");
  const std::string word = lower_case(text_of(algorithm));
  if (word == "fp8_per_channel_per_token") {
    rules_ = {{"Linear", {.rounding = InputRounding::token}}};
  } else if (word == "w8a16") {
    rules_ = {{"Linear", {.rounding = InputRounding::none}}};
  } else if (word == "fp8") {
    rules_ = {{"Linear", {}}};
  } else if (!algorithm.is_null()) {
    why_unknown_ = fmt::format("Its {} quant_algo is '{}', and sievemm reads FP8, FP8_PER_CHANNEL_PER_TOKEN and W8A16.",
                               kModelOpt, in_quotes(algorithm));
  }
}

void Quantization::read_groups(const Json& entry) {
  why_unknown_ = why_unknown_format(entry);
  for (const Json& group : member(entry, kGroups)) {
    if (why_unknown_.empty() && !group.is_object()) {
      why_unknown_ = fmt::format("Its {} hold '{}' in place of a scheme.", kGroups, in_quotes(group));
    }
    const Json& weights = member(group, "weights");
    if (why_unknown_.empty()) why_unknown_ = why_unknown_format(group);
    if (why_unknown_.empty()) why_unknown_ = why_unknown_weights(weights);
    const Scheme scheme = read_scheme(group);
    if (weights.is_null() && scheme == Scheme{.rounding = InputRounding::none}) continue;
    std::vector<Rule>& rules = weights.is_null() ? without_weights_ : rules_;
    if (member(group, "targets").empty()) rules.push_back({"Linear", scheme});
    for (const Json& target : member(group, "targets")) rules.push_back({text_of(target), scheme});
  }
  // compressed-tensors tries the targets in alphabetical order, and of two equal ones keeps the later.
  std::ranges::reverse(rules_);
  std::ranges::stable_sort(rules_, {}, &Rule::target);
}

void Quantization::require_known() const {
  if (!why_unknown_.empty()) refuse("{} {}", why_unknown_, kQuantizationRemedy);
}

Scheme Quantization::scheme_of(const std::vector<std::string>& names) const {
  require_known();
  if (rules_.empty()) return {};
  // Targets have the names of the model that was quantised, which need not be those in its files.
  if (std::ranges::all_of(rules_, [&](const Rule& rule) { return rule.scheme == rules_[0].scheme; })) {
    return rules_[0].scheme;
  }
  if (const Rule* rule = find(rules_, names)) return rule->scheme;
  return {.why_not_run = fmt::format("The {} differ, and none has it among its targets.", kGroups)};
}

bool Quantization::rounds_only_inputs(const std::vector<std::string>& names) const {
  return find(without_weights_, names) != nullptr;
}

const Quantization::Rule* Quantization::find(const std::vector<Rule>& rules, const std::vector<std::string>& names) {
  for (const std::string& layer : names) {
    auto rule = std::ranges::find(rules, layer, &Rule::target);
    if (rule != rules.end()) return &*rule;
    rule = std::ranges::find_if(rules, [&](const Rule& one) {
      return one.target.starts_with(kRegex) && matches(layer, one.target.substr(kRegex.size()));
    });
    if (rule != rules.end()) return &*rule;
  }
  const auto by_class = std::ranges::find(rules, "Linear", &Rule::target);
  return by_class != rules.end() ? &*by_class : nullptr;
}

}  // namespace sievemm::io
