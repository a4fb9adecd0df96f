// Pruning to a pattern and checking it, for dense matrices in GPU memory that have elements of a numeric type.
#pragma once

#include <span>
#include <vector>

#include "cuda/jit/compiler.hpp"
#include "sievemm/prune.hpp"
#include "sparsity/survey.hpp"

namespace sievemm::gpu {

/// Only queues the work. `result` is either `matrix` itself or apart from it, and contiguous if its elements share
/// bytes.
void prune_pattern(const TensorView& matrix, const MutableTensorView& result, Pattern pattern, PruneMethod method,
                   Stream stream);

PatternCheck check_pattern(const TensorView& matrix, Pattern pattern, Stream stream);

/// Only queues the work, which leaves 0 in the GPU's `flag` if all have the pattern, and else 1.
void flag_violations(std::span<const TensorView> matrices, Pattern pattern, int* flag, Stream stream);

/// As survey_on_host().
Survey survey(const TensorView& matrix, Pattern pattern, int tile_columns, Stream stream);

/// Every kernel that these may launch for this type.
std::vector<KernelSource> pattern_sources(DType dtype);

}  // namespace sievemm::gpu
