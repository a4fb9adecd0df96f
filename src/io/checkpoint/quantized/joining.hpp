#pragma once

#include <map>
#include <string>

#include "io/checkpoint/config.hpp"
#include "io/checkpoint/quantization.hpp"
#include "io/contents.hpp"

namespace sievemm::io {

/// A weight that reads as a Matrix in the quantised form.
struct QuantizedLayer {
  std::function<Shape()> shape;  ///< far quicker than reading it
  Storage storage = Storage::unknown;
  /// By their names, the largest first. Empty in sievemm's own form.
  std::vector<std::pair<std::string, std::function<StoredTensor()>>> stored = {};
};

using QuantizedLayers = std::map<std::string, QuantizedLayer>;

/// Replaces the parts of each quantised weight with that weight, under its name in the model's state_dict. It leaves
/// 8-bit values with a scale for each row or for all as they are, unless their quant_method is fp8.
QuantizedLayers join_quantized_layers(Contents& contents, const Config& config, const Quantization& quantization);

}  // namespace sievemm::io
