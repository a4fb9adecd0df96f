#include "io/checkpoint/config.hpp"

#include <nlohmann/json.hpp>

#include "io/checkpoint/methods.hpp"
#include "io/checkpoint/settings.hpp"
#include "io/contents.hpp"
#include "io/formats/packed.hpp"
#include "io/json_text.hpp"

namespace sievemm::io {
namespace {

constexpr const char* kEntry = "quantization_config";
constexpr const char* kOlderEntry = "compression_config";
constexpr const char* kVersion = "format_version";
constexpr const char* kQuantization = "quantization";
constexpr const char* kOwnMethod = "sievemm";

/// Such as num_local_experts, n_routed_experts or moe_num_experts.
bool counts_experts(std::string_view key) { return key.ends_with("_experts") || key == "num_experts_per_layer"; }

void read_model_sizes(std::string_view key, const Json& value, std::set<std::int64_t>& sizes) {
  if (value.is_null() || value.is_boolean() || value.is_object()) return;
  if (value.is_array()) {  // one for each stage or modality
    for (const Json& element : value) read_model_sizes(key, element, sizes);
    return;
  }
  const std::optional<std::int64_t> size = as_size(value);
  if (!size && key == "vocab_size") refuse("Its {} is {}, and must be a whole number.", key, excerpt(value.dump()));
  if (size > 0) sizes.insert(*size);
}

void read_model(const Json& object, Config& config) {
  for (const auto& item : object.items()) {
    const std::string& key = item.key();
    if (key == "model_type") config.model_types.insert(text_of(item.value()));
    if (key == "vocab_size") read_model_sizes(key, item.value(), config.vocabularies);
    if (key == "hidden_size") read_model_sizes(key, item.value(), config.hidden_sizes);
    if (counts_experts(key)) read_model_sizes(key, item.value(), config.expert_counts);
    if (item.value().is_object() && (key.ends_with("config") || item.value().contains("model_type"))) {
      read_model(item.value(), config);
    }
  }
}

std::optional<DType> model_dtype(const Json& object) {
  for (const Json* part : {&object, &member(object, "text_config")}) {
    for (const char* key : {"dtype", "torch_dtype"}) {
      const std::string word = word_of(*part, key);
      if (is_one_of(word, {"float16", "bfloat16", "float32"})) return parse_dtype(word);
    }
  }
  return std::nullopt;
}

/// Removes it from every place where transformers looks for it. Null if there is none.
Json take_entry(Json& object) {
  Json entry;
  const auto text = object.find("text_config");
  for (Json* part : {&object, text != object.end() && text->is_object() ? &*text : &object}) {
    for (const char* key : {kEntry, kOlderEntry}) {
      if (entry.empty()) entry = member(*part, key);
      part->erase(key);
    }
  }
  return entry;
}

Json without_packing(const Json& entry) {
  // A program that writes the config through transformers may leave the version to the shards.
  const Json& version = member(entry, kVersion);
  if (!version.is_null() && (!version.is_number_unsigned() || version > kFormatVersion)) {
    refuse("It has the {} {}, and this sievemm reads up to version {}. Upgrade sievemm.", kVersion,
           excerpt(version.dump()), kFormatVersion);
  }
  return member(entry, kQuantization).empty() ? Json() : without_sparsity(member(entry, kQuantization));
}

}  // namespace

Config read_config(std::string_view text) {
  Json object = parse_python_object(text);
  Config config = {.text = std::string(text), .dtype = model_dtype(object)};
  const Json entry = take_entry(object);
  read_model(object, config);
  if (entry.empty()) return config;
  config.packed = member(entry, kMethod) == kOwnMethod;
  if (const Json quantization = config.packed ? without_packing(entry) : without_sparsity(entry);
      !quantization.is_null()) {
    object[kEntry] = quantization;
    config.quantization = python_text(quantization);
  }
  config.text = python_text(object);
  return config;
}

std::string with_quantization(std::string_view dense, const std::string& entry) {
  Json object = parse_python_object(dense);
  if (take_entry(object).empty() && entry.empty()) return std::string(dense);
  if (!entry.empty()) object[kEntry] = parse_python_object(entry);
  return python_text(object);
}

std::string packed_config_text(std::string_view dense, int version) {
  Json object = parse_python_object(dense);
  Json entry = {{kMethod, kOwnMethod}, {kVersion, version}};
  if (!member(object, kEntry).empty()) entry[kQuantization] = object[kEntry];
  object[kEntry] = entry;
  return python_text(object);
}

}  // namespace sievemm::io
