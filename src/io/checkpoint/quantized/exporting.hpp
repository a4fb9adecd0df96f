// Quantised weights as compressed-tensors stores them, which transformers and vLLM load.
#pragma once

#include <map>
#include <set>
#include <string>

#include "io/contents.hpp"

namespace sievemm::io {

struct ExportedLayer {
  std::map<std::string, ConstTensor> parts;  ///< by what follows the layer's name and a dot
  std::string scheme;                        ///< the text of its entry in config_groups, without targets
};

/// Refuses what compressed-tensors has no format for.
ExportedLayer exported(const Matrix& quantized);

/// The quantization_config `entry`, which is of compressed-tensors or empty, when the layers of `schemes` have those
/// schemes and marlin-24 has become pack-quantized. `others` are all the layers that are not among them.
std::string exported_entry(const std::string& entry, const std::map<std::string, std::string>& schemes,
                           std::set<std::string> others);

}  // namespace sievemm::io
