// A product in the words of the command line, for the `sievemm precompile` that a remedy gives. Each flag comes after a
// space.
#pragma once

#include <string>

#include "cuda/device/config.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::gpu {

/// --layout and --dtype, and those that name a quantisation.
std::string flags_for(kernels::Operands operands);

/// Those of --block, --warp, --instruction and --stages that the options name.
std::string flags_for(const PlanOptions& options);

}  // namespace sievemm::gpu
