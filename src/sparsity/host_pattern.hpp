// Pruning to a pattern and checking it, for matrices in host memory.
#pragma once

#include "sievemm/prune.hpp"

namespace sievemm {

/// The matrix has elements of a numeric type. `result` is contiguous, and is either `matrix` itself or apart from it.
void prune_on_host(const Matrix& matrix, const MutableTensorView& result, Pattern pattern, PruneMethod method);

PatternCheck check_on_host(const Matrix& matrix, Pattern pattern);

}  // namespace sievemm
