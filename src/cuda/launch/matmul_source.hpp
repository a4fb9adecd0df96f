#pragma once

#include "cuda/device/config.hpp"
#include "cuda/jit/compiler.hpp"

namespace sievemm::gpu {

/// The multiplying kernel for a config that keeps its rules.
KernelSource matmul_source(const kernels::Config& config);

/// As an initialiser in a kernel's name.
std::string spelled(const kernels::Operands& operands);

/// The dynamic shared memory that it is launched with. `alone` keeps a second block off its SM.
int shared_bytes_of(const kernels::Config& config, bool alone = false);

}  // namespace sievemm::gpu
