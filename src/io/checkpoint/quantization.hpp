// How a checkpoint says that it is quantised: compressed-tensors' entry in config.json, or Model Optimizer's there or
// in a file of its own. scales.hpp holds the tensors to it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/json_text.hpp"
#include "sievemm/checkpoint.hpp"

namespace sievemm::io {

inline constexpr const char* kMethod = "quant_method";
inline constexpr const char* kModelOptFile = "hf_quant_config.json";
inline constexpr std::string_view kQuantizationRemedy =
    "Start from the model's 16-bit weights, or from a symmetric 8-bit version with one scale a row.";

/// What is left of a quantization_config when the weights are stored dense. Null if that is nothing. Refuses a method
/// or a sparse format that sievemm does not read.
Json without_sparsity(const Json& entry);

/// The text of the quantization_config that says what Model Optimizer's file does.
std::string modelopt_entry(std::string_view file);

/// How a layer's product is quantised.
struct Scheme {
  bool has_zero_points = false;
  /// Empty if it is up to the layer: fixed if that has an input_scale, and otherwise none.
  std::optional<InputRounding> rounding = {};
  /// What the input is rounded to. Empty for the type of the weights.
  std::optional<DType> input_type = {};
  /// Set if sievemm can't follow what is done to the activations. The weights can still be read.
  std::string why_not_run = {};

  bool operator==(const Scheme&) const = default;
};

class Quantization {
 public:
  Quantization() = default;
  /// `entry` is the text of a quantization_config, without sparsity. An empty one says nothing of any layer.
  explicit Quantization(std::string entry);

  const std::string& entry() const { return entry_; }
  /// Refuses, by name, a kind of weights that sievemm does not know.
  void require_known() const;
  /// For a layer that is stored in 8 bits, by any of its names. An earlier name counts first.
  Scheme scheme_of(const std::vector<std::string>& names) const;
  /// For a linear layer of floats.
  bool rounds_only_inputs(const std::vector<std::string>& names) const;

 private:
  /// A layer's name, "re:" and a regular expression for it, or the name of its class.
  struct Rule {
    std::string target;
    Scheme scheme;
  };

  static const Rule* find(const std::vector<Rule>& rules, const std::vector<std::string>& names);
  void read_groups(const Json& entry);

  std::string entry_;
  std::vector<Rule> rules_;
  std::vector<Rule> without_weights_;
  std::string why_unknown_;
};

}  // namespace sievemm::io
