#include "io/checkpoint/methods.hpp"

#include <fmt/format.h>
#include <algorithm>

#include "io/checkpoint/settings.hpp"

namespace sievemm::io {
namespace {

constexpr const char* kSparsity = "sparsity_config";

/// The setting under the first of its names that the config has.
const Json& setting(const Json& entry, const char* key, const char* older_key) {
  return member(entry, member(entry, key).is_null() ? older_key : key);
}

void require_word(const Json& entry, const char* key, std::initializer_list<std::string_view> known) {
  const Json& value = member(entry, key);
  if (value.is_null() || (value.is_string() && is_one_of(word_of(entry, key), known))) return;
  refuse("Its quantisation has the {} '{}', and sievemm reads {}.", key, in_quotes(value), fmt::join(known, ", "));
}

std::int64_t bits_of(const Json& value) {
  if (const std::optional<std::int64_t> bits = as_size(value); bits == 4 || bits == 8) return *bits;
  refuse("Its codes have {} bits, and sievemm reads 4 and 8.", in_quotes(value));
}

Group group_of(const Json& size) {
  const std::int64_t columns = as_size(size).value_or(0);
  if (columns < 1 && columns != -1) refuse("Its group_size is {}, and must be -1, or 1 or more.", in_quotes(size));
  return columns == -1 ? Group::row() : Group::of(columns);
}

Group block_of(const Json& sides) {
  if (!sides.is_array() || sides.size() != 2 || as_size(sides[0]) < 1 || as_size(sides[1]) < 1) {
    refuse("Its blocks have the size '{}', which must be two counts, such as [128, 128].", in_quotes(sides));
  }
  return {*as_size(sides[0]), *as_size(sides[1])};
}

bool is_known_format(const Json& holder) {
  return is_one_of(word_of(holder, "format"),
                   {"", "dense", "fakequant", "int-quantized", "float-quantized", "naive-quantized", "mixed-precision",
                    "sparse-bitmask", "sparse-24-bitmask", "pack-quantized", "marlin-24", "nvfp4-pack-quantized",
                    "mxfp4-pack-quantized"});
}

void require_known_format(const Json& holder) {
  if (is_known_format(holder)) return;
  refuse("Its quantisation has the format '{}', which sievemm does not read.", in_quotes(holder["format"]));
}

/// compressed-tensors lets a group size or a block's shape stand for the strategy.
std::string strategy_of(const Json& arguments) {
  if (std::string stated = word_of(arguments, "strategy"); !stated.empty()) return stated;
  if (!member(arguments, "block_structure").is_null()) return "block";
  const Json& group = member(arguments, "group_size");
  if (group.is_null()) return "tensor";
  return group == -1 ? "channel" : "group";
}

Group groups_of_strategy(const Json& weights) {
  const std::string strategy = strategy_of(weights);
  if (strategy == "tensor") return Group::matrix();
  if (strategy == "channel") return Group::row();
  if (strategy == "block") return block_of(member(weights, "block_structure"));
  if (strategy == "group" || strategy == "tensor_group") return group_of(member(weights, "group_size"));
  refuse("Its weights have {} scales, and sievemm reads tensor, channel, group, tensor_group and block.",
         excerpt(strategy));
}

WeightScheme read_weight_scheme(const Json& weights, const std::string& format) {
  require_word(weights, "type", {"int", "float"});
  const Json& order = member(weights, "actorder");
  WeightScheme scheme = {
      .storage = format == "marlin-24" ? Storage::marlin_24 : Storage::integers,
      .bits = weights.contains("num_bits") ? as_size(weights["num_bits"]).value_or(0) : 8,
      .group = groups_of_strategy(weights),
      .has_zero_points = !as_flag(member(weights, "symmetric")).value_or(true),
      .has_group_index = order == true || is_one_of(word_of(weights, "actorder"), {"group", "dynamic"})};
  if (word_of(weights, "type") != "float") return scheme;
  const bool is_mx =
      format == "mxfp4-pack-quantized" || (format != "nvfp4-pack-quantized" && scheme.group.columns == 32);
  scheme.storage = is_mx ? Storage::mxfp4 : Storage::nvfp4;
  if (scheme.bits != 4) scheme.storage = Storage::floats;
  return scheme;
}

InputScheme read_input_scheme(const Json& group) {
  const Json& inputs = member(group, "input_activations");
  const bool rounds_output = !member(group, "output_activations").is_null();
  if (inputs.is_null()) return {rounds_output ? InputRounding::skipped : InputRounding::none};
  const std::string type = word_of(inputs, "type");
  if (!inputs.is_object() || !is_one_of(type, {"", "int", "float"})) {
    return {.why_unknown =
                fmt::format("Its input_activations are '{}', which sievemm does not know.", in_quotes(inputs))};
  }
  const Json& bits = member(inputs, "num_bits");
  const std::string strategy = strategy_of(inputs);
  const bool is_dynamic = as_flag(member(inputs, "dynamic")).value_or(false);
  InputScheme scheme = {InputRounding::skipped, type == "float" ? DType::e4m3 : DType::s8};
  if (rounds_output || (!bits.is_null() && bits != 8) || as_flag(member(inputs, "symmetric")) == false) return scheme;
  if (strategy == "tensor") scheme.rounding = is_dynamic ? InputRounding::tensor : InputRounding::fixed;
  if (strategy == "token" && is_dynamic) scheme.rounding = InputRounding::token;
  return scheme;
}

Rules compressed_tensors_rules(const Json& entry) {
  require_known_format(entry);
  Rules rules;
  for (const Json& group : member(entry, kGroups)) {
    if (!group.is_object()) refuse("Its {} hold '{}' in place of a scheme.", kGroups, in_quotes(group));
    require_known_format(group);
    const Json& weights = member(group, "weights");
    Rule rule = {kEveryLayer, {}, read_input_scheme(group)};
    if (weights.is_null() && rule.inputs == InputScheme{InputRounding::none}) continue;
    if (!weights.is_null()) {
      rule.weights = read_weight_scheme(weights, word_of(member(group, "format").is_null() ? entry : group, "format"));
    }
    std::vector<Rule>& list = weights.is_null() ? rules.only_inputs : rules.quantized;
    if (member(group, "targets").empty()) list.push_back(rule);
    for (const Json& target : member(group, "targets")) list.push_back({text_of(target), rule.weights, rule.inputs});
  }
  // compressed-tensors tries the targets in alphabetical order, and of two equal ones keeps the later.
  std::ranges::reverse(rules.quantized);
  std::ranges::stable_sort(rules.quantized, {}, &Rule::target);
  return rules;
}

Rules for_every_layer(const WeightScheme& weights, std::optional<InputRounding> rounding) {
  return {{{kEveryLayer, weights, {rounding}}}};
}

Rules modelopt_rules(const Json& entry) {
  const Json& settings = entry.contains("quantization") ? entry["quantization"] : entry;
  require_word(settings, "quant_algo", {"fp8", "fp8_per_channel_per_token", "w8a16", "nvfp4", "w4a16_nvfp4"});
  const std::string algorithm = word_of(settings, "quant_algo");
  if (algorithm.empty()) return {};
  if (algorithm == "fp8") return for_every_layer({}, std::nullopt);
  if (algorithm == "fp8_per_channel_per_token") return for_every_layer({}, InputRounding::token);
  if (algorithm == "w8a16") return for_every_layer({}, InputRounding::none);
  const Json& size = member(settings, "group_size");
  return for_every_layer({Storage::modelopt_nvfp4, 4, size.is_null() ? Group::of(16) : group_of(size)},
                         algorithm == "nvfp4" ? InputRounding::skipped : InputRounding::none);
}

Rule gptq_rule(std::string target, const Json& entry) {
  for (const char* key : {"checkpoint_format", "format"}) require_word(entry, key, {"gptq", "gptq_v2"});
  if (as_flag(member(entry, "is_marlin_format")) == true) {
    refuse("It has is_marlin_format, and sievemm reads the formats gptq and gptq_v2.");
  }
  const std::string older = word_of(entry, "checkpoint_format");
  const std::string newer = word_of(entry, "format");
  if (!older.empty() && !newer.empty() && older != newer) {
    refuse("Its checkpoint_format is {} and its format {}, whose zero points differ by 1.", older, newer);
  }
  const std::optional<bool> is_symmetric = as_flag(member(entry, "sym"));
  const bool by_gptqmodel = contains(member(member(entry, "meta"), "quantizer").dump(), "gptqmodel");
  WeightScheme weights = {.storage = Storage::gptq,
                          .bits = bits_of(setting(entry, "bits", "wbits")),
                          .group = group_of(member(entry, "group_size")),
                          .has_zero_points = is_symmetric ? std::optional(!*is_symmetric) : std::nullopt,
                          .has_group_index = as_flag(member(entry, "desc_act")).value_or(false),
                          .zeros_less_one = by_gptqmodel ? ZerosLessOne::gptqmodel : ZerosLessOne::someone};
  if (older == "gptq_v2" || newer == "gptq_v2") weights.zeros_less_one = ZerosLessOne::nobody;
  return {std::move(target), weights, {InputRounding::none}};
}

/// GPTQModel's `dynamic` changes the settings of the layers that a pattern matches. Those of a "-:" stay floats.
Rules gptq_rules(const Json& entry) {
  Rules rules = {{gptq_rule(kEveryLayer, entry)}};
  Json usual = entry;
  usual.erase("dynamic");
  for (const auto& item : member(entry, "dynamic").items()) {
    if (item.key().starts_with("-:") || !item.value().is_object()) continue;
    Json changed = usual;
    changed.update(item.value());
    const std::string pattern = item.key().substr(item.key().starts_with("+:") ? 2 : 0);
    rules.quantized.push_back(gptq_rule(std::string(kRegex) + pattern, changed));
  }
  return rules;
}

Rules awq_rules(const Json& entry) {
  for (const char* key : {"version", "checkpoint_format", "format"}) require_word(entry, key, {"gemm"});
  if (word_of(entry, "backend") == "llm-awq") refuse("Its backend is llm-awq, and sievemm reads AutoAWQ's gemm.");
  const Json& bits = setting(entry, "bits", "w_bit");
  if (as_size(bits) != 4) refuse("Its codes have {} bits, and those of AWQ have 4.", in_quotes(bits));
  return for_every_layer({Storage::awq, 4, group_of(setting(entry, "group_size", "q_group_size"))},
                         InputRounding::none);
}

Rules fp8_rules(const Json& entry) {
  require_word(entry, "fmt", {"e4m3"});
  require_word(entry, "activation_scheme", {"dynamic", "static"});
  const Json& block = member(entry, "weight_block_size");
  const bool is_static = word_of(entry, "activation_scheme") == "static";
  return for_every_layer({Storage::fp8, 8, block.is_null() ? Group::row() : block_of(block)},
                         is_static ? InputRounding::fixed : InputRounding::token);
}

Rules gpt_oss_rules(const Json& /*entry*/) {
  return for_every_layer({Storage::gpt_oss, 4, Group::of(32)}, InputRounding::none);
}

struct Method {
  std::string_view name;
  Rules (*read)(const Json& entry);
};

constexpr std::array kMethods = std::to_array<Method>({{kCompressedTensors, compressed_tensors_rules},
                                                       {"gptq", gptq_rules},
                                                       {"awq", awq_rules},
                                                       {"fp8", fp8_rules},
                                                       {"modelopt", modelopt_rules},
                                                       {"mxfp4", gpt_oss_rules}});

const Method& method_of(const Json& entry) {
  const auto* method = std::ranges::find(kMethods, word_of(entry, kMethod), &Method::name);
  if (method != kMethods.end()) return *method;
  std::string names;
  for (const Method& one : kMethods) names.append(", ").append(one.name);
  refuse("Its {} is '{}', and sievemm reads only its own{}. {}", kMethod, in_quotes(member(entry, kMethod)), names,
         kQuantizationRemedy);
}

}  // namespace

std::string entry_of_file(const MethodFile& file, std::string_view text) {
  Json entry = parse_python_object(text);
  if (member(entry, kMethod).is_null()) entry[kMethod] = file.method;
  return python_text(entry);
}

Json without_sparsity(const Json& entry) {
  const std::string method = word_of(entry, kMethod);
  constexpr const char* kNested = "quantization_config";  // early versions of compressed-tensors
  const bool unnamed = method.empty() && (entry.contains(kSparsity) || entry.contains(kNested));
  if (method != "sparseml" && !unnamed && method_of(entry).name != kCompressedTensors) return entry;
  if (!member(entry, "transform_config").empty()) {
    refuse("It has a transform_config, and sievemm does not rotate weights or activations. {}", kQuantizationRemedy);
  }
  const Json& sparsity = member(entry, kSparsity);
  if (!is_one_of(word_of(sparsity, "format"), {"", "dense", "sparse-bitmask", "sparse-24-bitmask"})) {
    refuse(
        "Its {} has the format '{}', and sievemm reads sparse-bitmask, sparse-24-bitmask and dense. Decompress it "
        "first.",
        kSparsity, in_quotes(sparsity["format"]));
  }
  Json rest = member(entry, kNested).is_object() ? member(entry, kNested) : entry;
  if (member(rest, kGroups).empty() && member(rest, "kv_cache_scheme").empty() && is_known_format(rest)) return nullptr;
  rest[kMethod] = kCompressedTensors;
  rest[kSparsity] = Json::object();
  return rest;
}

Rules read_rules(const Json& entry) {
  const Method& method = method_of(entry);
  try {
    return method.read(entry);
  } catch (const InputError& error) {
    return {.why_unknown = fmt::format("quant_method '{}': {}", method.name, error.what())};
  }
}

}  // namespace sievemm::io
