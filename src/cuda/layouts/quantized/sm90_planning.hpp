// The part of gpu::TiledOps for the sm90 kernel of quantised weights.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "cuda/plan/costs.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::gpu::quantized_layout {

/// Of the rates for quantised weights, among each layout's.
constexpr std::string_view kRatePrefix = "codes_";

namespace sm90 {

// For dense and 2:4 codes.
std::vector<kernels::Config> defaults(kernels::Operands operands);
std::vector<kernels::Config> grouped(kernels::Operands operands);
kernels::Config fit(kernels::Operands operands, TileShape block, std::optional<int> stages, bool cluster_reduction);
kernels::BrokenRule broken_rule(const kernels::Config& config);

std::vector<kernels::Config> bitmap_defaults(kernels::Operands operands);

/// For all three. The rates are:
///
///   instruction_us              of one that each thread of a warpgroup spends on a fragment
///   few_warps                   times that, where at most two warpgroups hide each other's latency
///   work_us                     of the tensor cores, for a token of one fragment
///   overlap_order               converting, multiplying and taking in combine as a norm of this order
///   wait_us                     for each stage of X
///   intake_bytes_per_us         of an SM
///   memory_share                of a block, over an equal one
///   shared_start_us             on half an SM, in place of start_us
///
/// and the others as in plan/staged.hpp.
plan::Costs costs(const plan::Problem& problem, const kernels::Config& config);

}  // namespace sm90
}  // namespace sievemm::gpu::quantized_layout
