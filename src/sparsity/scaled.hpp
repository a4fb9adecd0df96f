// Pruning 8-bit weights that have a scale for each row.
#pragma once

#include <functional>

#include "sievemm/matrix.hpp"

namespace sievemm {

/// The values of `codes` that `prune` keeps of the real weights, and +0 for the rest. `scales` is an f32 for each row,
/// or one for all. On the host.
Tensor prune_scaled(const Matrix& codes, const TensorView& scales, const std::function<Tensor(const Matrix&)>& prune);

}  // namespace sievemm
