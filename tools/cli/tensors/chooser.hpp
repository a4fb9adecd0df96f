#pragma once

#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/tensors/source.hpp"

namespace sievemm::cli {

/// Which matrices are taken from among several tensors when there is no --include.
enum class Taken : std::uint8_t {
  everything,
  matrices,  ///< in a checkpoint, only the linear layers and the stacks of experts
  weights,   ///< nor, in a file, the indices, masks and scales of a model, which have two dimensions too
  experts,   ///< those weights, and a checkpoint's stacks of experts
};

/// The argument W with --include and --exclude: a file or a checkpoint, and the matrices in it that a command works on.
class Chooser {
 public:
  std::vector<Option> options();
  /// Only --include and --exclude, for a command that names the file in another way.
  std::vector<Option> filters();
  bool has_filters() const { return !include_.empty() || !exclude_.empty(); }

  /// Also refuses an --include that matches nothing.
  Source open(const Report& report) { return open(spec_, report); }
  Source open(const std::string& spec, const Report& report);
  /// Whether the filters let it pass.
  bool is_named(const std::string& tensor_name) const;
  /// A tensor that it takes is a Matrix, or perhaps a stack, except with Taken::weights.
  bool takes(const Source& input, const std::string& tensor_name, const StoredTensor& tensor, Taken taken);
  /// After the last takes(): refuses if none was chosen, and notes weights that were passed over for their rank.
  void require_some(const Source& input, const Report& report) const;

 private:
  bool is_wanted(const Source& input, const std::string& tensor_name, const StoredTensor& tensor, Taken taken) const;

  std::string spec_;
  std::vector<std::string> include_;
  std::vector<std::string> exclude_;
  bool alone_ = false;
  bool any_chosen_ = false;
  std::vector<std::string> too_many_dimensions_;
};

}  // namespace sievemm::cli
