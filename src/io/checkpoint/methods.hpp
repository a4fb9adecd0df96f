// The quantization_config of each quant_method that sievemm reads.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "io/checkpoint/scheme.hpp"
#include "io/json_text.hpp"

namespace sievemm::io {

inline constexpr const char* kMethod = "quant_method";
inline constexpr const char* kCompressedTensors = "compressed-tensors";
inline constexpr const char* kGroups = "config_groups";
inline constexpr std::string_view kQuantizationRemedy =
    "Start from the model's 16-bit weights, or from a version in a format that docs/reference/checkpoints.md lists.";

/// A file that stands for the quantization_config, if config.json has none.
struct MethodFile {
  const char* name;
  const char* method;
};

inline constexpr std::array kMethodFiles = std::to_array<MethodFile>(
    {{"hf_quant_config.json", "modelopt"}, {"quantize_config.json", "gptq"}, {"quant_config.json", "awq"}});

/// The text of the quantization_config that says what such a file does.
std::string entry_of_file(const MethodFile& file, std::string_view text);

/// What is left of a quantization_config when the weights are stored dense. Null if that is nothing. Refuses a method
/// or a sparse format that sievemm does not read.
Json without_sparsity(const Json& entry);

/// For what without_sparsity() left.
Rules read_rules(const Json& entry);

}  // namespace sievemm::io
