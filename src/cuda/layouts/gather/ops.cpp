#include <cmath>

#include <array>
#include "core/fail.hpp"
#include "core/options.hpp"
#include "cuda/layouts/gather/cuts.hpp"
#include "cuda/layouts/gather/launcher.hpp"
#include "cuda/layouts/gather/rates.hpp"
#include "cuda/layouts/gather/weight.hpp"
#include "cuda/layouts/ops.hpp"

namespace sievemm::gpu {
namespace gather_layout {
namespace {

/// With the layout's own rates, which are those that a weight is cut by.
plan::GatherProblem as_gather(const plan::LayoutProblem& problem) {
  return {problem.rows, problem.columns, std::llround(problem.density * problem.elements()), problem.gpu};
}

std::vector<plan::GatherCuts> copies_of(const plan::LayoutProblem& problem) {
  return plan::gather_copies(as_gather(problem), problem.expected_tokens);
}

double bytes(const plan::LayoutProblem& problem) { return plan::gather_bytes(as_gather(problem), copies_of(problem)); }

std::vector<plan::WayEstimate> ways(const plan::LayoutProblem& problem, std::int64_t tokens) {
  const std::vector<plan::GatherCuts> copies = copies_of(problem);
  plan::GatherProblem gather = as_gather(problem);
  gather.trial_rates = problem.trial_rates;
  std::vector<plan::WayEstimate> all;
  for (const plan::GatherLaunch& launch : plan::gather_launches(gather, copies, tokens)) {
    all.push_back({plan::describe(launch, copies), launch.us});
  }
  return all;
}

double us(const plan::LayoutProblem& problem, std::int64_t tokens) {
  return plan::correction(problem.rates_of(Layout::gather), tokens) * ways(problem, tokens).front().us;
}

/// A matrix on a GPU passes through the host.
std::unique_ptr<PackedWeight> pack(const Matrix& matrix, Device device, const WeightOptions& options) {
  return std::make_unique<GatherWeight>(GatherRows(matrix, options.stream), matrix.dtype(), device, options);
}

std::unique_ptr<PackedWeight> restore(Archive& archive, const WeightOptions& options) {
  return std::make_unique<GatherWeight>(archive, options);
}

constexpr std::array kTypicalMasks = std::to_array<Mask>({{0.95}, {0.99}});

constexpr LayoutOps kOps{
    .layout = Layout::gather,
    .name = "gather",
    .folder = "gather",
    .why_unsupported = takes_16_bit_floats,
    .suits = suits_every_mask,
    .min_bits = [](int /*element_bits*/) { return 0; },
    .bytes = bytes,
    .us = us,
    .ways = ways,
    .rates = kRates,
    .typical_masks = kTypicalMasks,
    .pack = pack,
    .restore = restore,
    .kernels = gather_sources,
    .tiled = nullptr,
};

}  // namespace
}  // namespace gather_layout

extern const LayoutOps kGatherOps = gather_layout::kOps;

}  // namespace sievemm::gpu
