#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "io/checkpoint/folder.hpp"

namespace sievemm::io {

/// Chooses the tensors of each quantised matrix that a checkpoint is given, and the config that then describes them.
class QuantizedCopy {
 public:
  /// `source` may be null.
  QuantizedCopy(std::shared_ptr<const Checkpoint> source, QuantizedOutput output);

  /// With `packs`, 8-bit codes leave out their zeros where that is smaller, and all tensors get checksums.
  std::vector<Pending> tensors_of(const std::string& weight_name, const Matrix& matrix, std::function<Matrix()> again,
                                  bool packs);

  /// Whether the source's quantization_config, and any file that stands for it, still holds.
  bool keeps_config() const { return output_ != QuantizedOutput::plain && !exports_; }
  /// The text of config.json, given that of the source. `layers` are all that have a matrix for a weight.
  std::string config(const std::string& text, std::set<std::string> layers) const;

 private:
  const QuantizedLayer* unchanged(const std::string& weight_name, const Matrix& matrix) const;
  Pending in_compressed_tensors(const std::string& weight_name, const Matrix& matrix, std::function<Matrix()> again);

  std::shared_ptr<const Checkpoint> source_;
  QuantizedOutput output_;
  bool is_of_compressed_tensors_ = false;
  bool exports_ = false;
  std::map<std::string, std::string> schemes_;  ///< of the layers that the source's config does not describe
};

}  // namespace sievemm::io
