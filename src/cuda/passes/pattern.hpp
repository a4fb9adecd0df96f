// Pruning to a pattern and checking it, for dense matrices in GPU memory that have elements of a numeric type.
#pragma once

#include <vector>

#include "cuda/jit/compiler.hpp"
#include "sievemm/prune.hpp"
#include "sparsity/survey.hpp"

namespace sievemm::gpu {

/// Only queues the work. `result` is contiguous, and is either `matrix` itself or apart from it.
void prune_pattern(const TensorView& matrix, const MutableTensorView& result, Pattern pattern, PruneMethod method,
                   Stream stream);

PatternCheck check_pattern(const TensorView& matrix, Pattern pattern, Stream stream);

/// As survey_on_host().
Survey survey(const TensorView& matrix, Pattern pattern, int tile_columns, Stream stream);

/// Every kernel that these may launch for this type.
std::vector<KernelSource> pattern_sources(DType dtype);

}  // namespace sievemm::gpu
