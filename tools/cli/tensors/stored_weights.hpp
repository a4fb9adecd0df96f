// W as `matmul` and `verify` take it from a file. A checkpoint's tensor comes as its layer has it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/tensors/source.hpp"
#include "cli/tensors/terms.hpp"

namespace sievemm::cli {

class StoredWeights {
 public:
  explicit StoredWeights(const std::string& spec);

  bool is_batch() const { return shape_of(tensor_).size() != 2; }
  /// Whether to read it [k, m]: if the user says so, or its checkpoint does and X fits that way round.
  bool is_transposed(bool by_user, std::int64_t k) const;
  std::vector<Matrix> matrices(bool transposed) const;

  /// Makes the checkpoint's scale the product's w_scale, which `given` may have named already. Returns whether there is
  /// one.
  bool add_scale(const TermFiles& given, bool transposed, Terms& terms) const;

 private:
  bool is_stored_transposed() const;

  std::string spec_;
  Source source_;
  std::string name_;
  StoredTensor tensor_;
};

}  // namespace sievemm::cli
