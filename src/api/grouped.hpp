// Grouped products, as grouped_matmul() and Experts run them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "api/weight_state.hpp"

namespace sievemm {

/// Refuses a shape or a type that `ends` can't have.
void check_ends(const TensorView& ends, std::int64_t matrices);
/// Waits for them, and refuses any that decrease or pass the tokens.
std::vector<std::int32_t> read_ends(const TensorView& ends, std::int64_t tokens, Stream stream);

class GroupedProduct {
 public:
  /// Refuses a Weight that is not a batch, or is too large a one.
  explicit GroupedProduct(Weight weight);

  const Weight& weight() const { return weight_; }
  const WeightData& data() const { return *weight_.state_; }

  /// For up to `all_tokens`, of which a matrix is expected to get up to `tokens`. It lives as long as the Weight, and
  /// takes a Product whose Groups have ends.
  const PlannedKernel& kernel(std::int64_t tokens, std::int64_t all_tokens, DType x_dtype) const;

 private:
  Weight weight_;
};

}  // namespace sievemm
