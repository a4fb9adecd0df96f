#include "cuda/plan/layout_cost.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/candidates.hpp"
#include "cuda/plan/planner.hpp"
#include "cuda/plan/quantization.hpp"
#include "cuda/plan/types.hpp"

namespace sievemm::plan {
namespace {

/// Past these, a product fills any GPU, and its time grows in proportion.
constexpr std::int64_t kMaxSide = 1 << 16;
constexpr std::int64_t kMaxTokens = 1 << 12;
/// More than a GPU takes, and few enough to multiply by any batch.
constexpr std::int64_t kMaxStackedRows = std::int64_t{1} << 32;

Problem product_of(const LayoutProblem& problem, Layout layout, std::int64_t tokens) {
  return {.operands = problem.operands(layout),
          .rows = problem.rows,
          .columns = problem.columns,
          .tokens = tokens,
          .w_bytes = std::llround(gpu::ops_of(layout, problem.quantization).bytes(problem)),
          .tile_offsets = {},
          .multiprocessors = problem.gpu.multiprocessors,
          .peak_bytes_per_us = problem.gpu.peak_bytes_per_us,
          .target = problem.gpu.target,
          .trial_rates = problem.trial_rates};
}

}  // namespace

kernels::Operands LayoutProblem::operands(Layout layout) const {
  kernels::Operands result = gpu::kernel_operands(layout, dtype, dtype, precision, quantization);
  if (sorts_columns && result.is_sparse())
    result.quantization = gpu::with_table(quantization, kernels::Scales::by_column);
  return result;
}

double LayoutProblem::tiles(int row_bytes) const {
  return static_cast<double>(ceil_div(rows, kernels::kWarpgroupRows)) *
         static_cast<double>(ceil_div(columns, row_bytes / element_bytes()));
}

double layout_bytes(const LayoutProblem& problem, Layout layout) {
  return static_cast<double>(problem.matrices) * gpu::ops_of(layout, problem.quantization).bytes(problem);
}

double layout_us(const LayoutProblem& problem, Layout layout, std::int64_t tokens) {
  LayoutProblem launch = problem;
  // A batch in one launch takes about as long as its matrices would, one above the other.
  if (problem.matrices > 1 && gpu::takes_groups(layout)) {
    launch.rows = problem.matrices * round_up(std::min(problem.rows, kMaxStackedRows), kernels::kWarpgroupRows);
    launch.matrices = 1;
  }
  return static_cast<double>(launch.matrices) * gpu::ops_of(layout, problem.quantization).us(launch, tokens);
}

double correction(const Rates& rates, std::int64_t tokens) {
  if (tokens <= 64) return rates["correction_64"];
  return rates[tokens <= 256 ? "correction_256" : "correction_more"];
}

double tiled_us(const LayoutProblem& whole, Layout layout, std::int64_t tokens, double sm90_correction) {
  LayoutProblem part = whole;
  part.rows = std::clamp<std::int64_t>(whole.rows, 1, kMaxSide);
  part.columns = std::clamp<std::int64_t>(whole.columns, 1, kMaxSide);
  const Problem product = product_of(part, layout, std::min(tokens, kMaxTokens));
  const double parts = std::max(whole.elements() / part.elements(), 1.0) * static_cast<double>(tokens) /
                       static_cast<double>(product.tokens);
  return parts * (takes_sm80_kernel(product.operands, {}, product.target) ? 1 : sm90_correction) *
         std::ranges::min(estimates(product, {}), {}, &Estimate::us).us;
}

std::vector<WayEstimate> tiled_ways(const LayoutProblem& problem, Layout layout, std::int64_t tokens) {
  const auto even_offsets = gpu::tiled_ops_of(layout, problem.quantization).even_offsets;
  const auto offsets = even_offsets != nullptr ? even_offsets(problem) : std::vector<std::uint64_t>();
  Problem product = product_of(problem, layout, tokens);
  product.tile_offsets = offsets;
  std::vector<WayEstimate> ways;
  for (const auto& [choice, us] : estimates(product, {})) ways.push_back({way_name(choice), us});
  return ways;
}

}  // namespace sievemm::plan
