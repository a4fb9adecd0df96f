#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/tensors/listing.hpp"
#include "io/contents.hpp"
#include "sievemm/checkpoint.hpp"
#include "sievemm/pattern.hpp"

namespace sievemm::cli {

/// A file of tensors, or a checkpoint folder or shard, which also knows how its layers are stored.
class Source : public FileReader {
 public:
  explicit Source(const std::string& spec);

  /// Null for a file without a config.
  const CheckpointReader* checkpoint() const { return checkpoint_ ? &*checkpoint_ : nullptr; }
  /// Whether it is a folder or a shard, and not one tensor of one.
  bool is_model() const { return is_model_; }
  /// Whether it is such a folder.
  bool is_whole_checkpoint() const { return is_model_ && names_a_folder(path()); }

  /// Empty unless it holds a layer of several experts.
  std::optional<ExpertStack> stack(const std::string& tensor_name) const;
  /// What its values are multiplied by, even in a file without a config. Refuses values that need anything else.
  std::optional<LayerScales> scales(const std::string& tensor_name) const;
  /// The names of its layer's scales and zero points, where those are tensors of their own.
  std::vector<std::string> scales_beside(const std::string& tensor_name) const;
  /// The tensors that a checkpoint's weight brings along if it is named alone.
  std::map<std::string, ConstTensor> companions() const;

  /// Its name, for a sentence about the rows and columns of W.
  std::string subject(const std::string& tensor_name) const;
  /// The layer's W, whose rows are output features, from the matrix as it is stored. And the other way round.
  Matrix oriented(const std::string& tensor_name, const Matrix& matrix) const;
  /// That W, or one for each expert of a stack.
  std::vector<Matrix> weights(const std::string& tensor_name, const StoredTensor& tensor) const;
  /// Of those, with their rows counted on from one to the next.
  PatternCheck check(const std::string& tensor_name, const StoredTensor& tensor, Pattern pattern) const;
  /// As it is stored, though a stack reads as a dense tensor.
  FormKind form(const std::string& tensor_name, const StoredTensor& tensor) const;
  /// The stored shape and form, with the 2:4 verdict of W.
  Listed listed(const std::string& tensor_name, const StoredTensor& tensor) const;

 private:
  Source(const std::string& spec, std::optional<CheckpointReader> checkpoint);
  bool is_transposed(const std::string& tensor_name) const;
  const io::Contents& whole_file() const;

  std::optional<CheckpointReader> checkpoint_;
  bool is_model_;
  mutable std::optional<io::Contents> whole_file_;  ///< also if one tensor of it is named
};

}  // namespace sievemm::cli
