// Which of a quantization_config's schemes a layer has.
#pragma once

#include <string>
#include <vector>

#include "io/checkpoint/methods.hpp"

namespace sievemm::io {

class Quantization {
 public:
  Quantization() = default;
  /// `entry` is the text of a quantization_config, without sparsity. An empty one says nothing of any layer.
  explicit Quantization(std::string entry);

  const std::string& entry() const { return entry_; }
  /// Refuses, by name, a kind of weights that sievemm does not know.
  void require_known() const;

  /// For a quantised layer, by any of its names. An earlier name counts first.
  WeightScheme weights_of(const std::vector<std::string>& names) const;
  InputScheme inputs_of(const std::vector<std::string>& names) const;
  /// For a linear layer of floats.
  bool rounds_only_inputs(const std::vector<std::string>& names) const;

 private:
  std::string entry_;
  Rules rules_;
};

}  // namespace sievemm::io
