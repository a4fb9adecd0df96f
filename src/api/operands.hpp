// From the caller's tensors to what a back end multiplies.
#pragma once

#include <cstdint>
#include <vector>

#include "api/weight_state.hpp"
#include "core/product.hpp"

namespace sievemm {

/// Refuses operands that don't fit the weight or each other, and returns their token count.
std::int64_t check_operands(const WeightData& weight, const TensorView& x, const TensorView& y,
                            const RunOptions& options);

/// Checked operands as 2-D products: none for an empty Y, one if the leading dimensions merge into a single stride in
/// both X and Y, else as few as their strides allow.
std::vector<Product> as_products(const TensorView& x, const MutableTensorView& y, const RunOptions& options);

}  // namespace sievemm
