// What sievemm needs to know of a config.json, and the one entry of it that sievemm changes.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "sievemm/dtype.hpp"

namespace sievemm::io {

inline constexpr const char* kConfigFile = "config.json";

/// A model may be made of several, each with a config inside this one. The sets have the values of all.
struct Config {
  /// As it would be with dense weights: byte for byte the file's, if they are.
  std::string text;
  /// Its quantization_config then, or empty.
  std::string quantization = {};
  bool packed = false;
  std::optional<DType> dtype = {};
  std::set<std::string> model_types = {};
  std::set<std::int64_t> vocabularies = {};
  std::set<std::int64_t> hidden_sizes = {};
  std::set<std::int64_t> expert_counts = {};
};

/// Refuses a method of quantisation or a sparse format that sievemm does not read.
Config read_config(std::string_view text);

/// For the text of a Config. `entry` is that of its new quantization_config, or empty.
std::string with_quantization(std::string_view dense, const std::string& entry);
std::string packed_config_text(std::string_view dense, int version = 1);

}  // namespace sievemm::io
