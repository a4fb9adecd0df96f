// The host side of in_f64.cuh.
#pragma once

#include <cstdint>
#include <memory>

#include "core/backend.hpp"
#include "cuda/jit/compiler.hpp"
#include "cuda/launch/packed_tiles.hpp"
#include "cuda/plan/layout_cost.hpp"

namespace sievemm::gpu::quantized_layout {

KernelSource source_in_f64(kernels::Operands operands);
std::unique_ptr<PlannedKernel> plan_in_f64(const PackedTiles& packed);

/// From its count of instructions, not from timings.
double in_f64_us(const plan::LayoutProblem& problem, std::int64_t tokens);

}  // namespace sievemm::gpu::quantized_layout
