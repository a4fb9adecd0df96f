// The operands of a grouped product, cut into those of one plain product for each matrix.
#pragma once

#include <cstdint>
#include <vector>

#include "sievemm/matmul.hpp"

namespace sievemm {

class GroupCutter {
 public:
  /// Checks the shapes as far as cutting needs, and reads `ends`, after the work queued on `stream`.
  GroupCutter(std::int64_t matrices, const TensorView& x, const TensorView& ends, const TensorView& y,
              const RunOptions& options, Stream stream);

  std::int64_t first_token(std::int64_t matrix) const { return matrix == 0 ? 0 : ends_[matrix - 1]; }
  std::int64_t tokens(std::int64_t matrix) const { return ends_[matrix] - first_token(matrix); }

  /// A matrix's own rows of X or Y.
  template <class Void>
  BasicView<Void> cut(BasicView<Void> by_token, std::int64_t matrix) const {
    using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
    by_token.data = static_cast<Byte*>(by_token.data) + bytes_before(by_token, first_token(matrix));
    by_token.shape[0] = tokens(matrix);
    return by_token;
  }

  /// The terms of that matrix's rows, and of its tokens.
  RunOptions terms(std::int64_t matrix) const;

 private:
  static std::int64_t bytes_before(const TensorView& view, std::int64_t index);

  std::vector<std::int32_t> ends_;
  RunOptions options_;
};

}  // namespace sievemm
