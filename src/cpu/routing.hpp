// The steps before and after the two products of a layer of experts, for tokens of f16, bf16 or f32.
#pragma once

#include "core/routing.hpp"
#include "sievemm/dtype.hpp"

namespace sievemm::cpu_backend {

/// Writes the ends, the places and the sorted tokens. Throws InputError for a stray id.
void sort_tokens(const Routing& job, DType dtype);
/// Writes Y.
void combine_results(const Routing& job, DType dtype);

}  // namespace sievemm::cpu_backend
