// What a quantization_config says of a layer. methods.hpp reads one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sievemm/checkpoint.hpp"

namespace sievemm::io {

/// The tensors that a layer's weights are stored in. Each has a reader in quantized/.
enum class Storage : std::uint8_t {
  unknown,
  integers,  ///< of compressed-tensors: several in a word, or one in each element
  floats,    ///< of compressed-tensors, in 8 bits
  marlin_24,
  nvfp4,
  mxfp4,
  gptq,
  awq,
  fp8,
  modelopt_nvfp4,
  gpt_oss,
};

/// Who took 1 from each of GPTQ's zero points.
enum class ZerosLessOne : std::uint8_t { nobody, gptqmodel, someone };

struct WeightScheme {
  Storage storage = Storage::unknown;
  std::int64_t bits = 8;
  Group group = Group::row();
  /// Empty if the config leaves it to the tensors.
  std::optional<bool> has_zero_points = {};
  bool has_group_index = false;
  ZerosLessOne zeros_less_one = ZerosLessOne::nobody;

  bool operator==(const WeightScheme&) const = default;
};

/// What the checkpoint does to a layer's activations.
struct InputScheme {
  /// Empty if it is up to the layer: fixed if that has an input_scale, and otherwise none.
  std::optional<InputRounding> rounding = {};
  /// What the input is rounded to. Empty for the type of the weights.
  std::optional<DType> type = {};
  /// Set if sievemm can't tell. The weights can still be read.
  std::string why_unknown = {};

  bool operator==(const InputScheme&) const = default;
};

struct Rule {
  /// A layer's name, "re:" and a regular expression for it, or the name of its class.
  std::string target;
  WeightScheme weights;
  InputScheme inputs;
};

inline constexpr const char* kEveryLayer = "Linear";
inline constexpr std::string_view kRegex = "re:";

/// All of a quantization_config. Among regular expressions, an earlier one counts first.
struct Rules {
  std::vector<Rule> quantized = {};
  std::vector<Rule> only_inputs = {};
  /// Set for a kind of weights that sievemm does not read.
  std::string why_unknown = {};
};

}  // namespace sievemm::io
