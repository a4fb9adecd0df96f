#include "cuda/plan/layout_cost.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "cuda/layouts/bitmap/tile.hpp"
#include "cuda/layouts/gather/cuts.hpp"
#include "cuda/layouts/two_of_four/tile.hpp"
#include "cuda/plan/candidates.hpp"
#include "cuda/plan/planner.hpp"

namespace sievemm::plan {
namespace {

/// Past these, a product fills any GPU, and its time grows in proportion.
constexpr std::int64_t kMaxSide = 1 << 16;
constexpr std::int64_t kMaxTokens = 1 << 12;

/// A family's costs only have to rank its own configs. These are its times on suite llm over its estimates, on an H100.
struct Correction {
  double to_64_tokens;
  double to_256_tokens;
  double beyond;

  double at(std::int64_t tokens) const {
    if (tokens <= 64) return to_64_tokens;
    return tokens <= 256 ? to_256_tokens : beyond;
  }
};
constexpr Correction kDense{1.02, 0.98, 1.06};
constexpr Correction kTwoOfFour{1.0, 1.0, 1.08};
constexpr Correction kGather{1.04, 1.04, 1.14};

double correction(Layout layout, double density, const Problem& product) {
  if (takes_sm80_kernel(product.operands, {}, product.target)) return 1;
  if (layout != Layout::bitmap) return (layout == Layout::dense ? kDense : kTwoOfFour).at(product.tokens);
  // Multiplying zeros draws less power, which leaves a higher clock.
  return Correction{1.04, 1.10, std::min(1.17 + 0.32 * density, 1.34)}.at(product.tokens);
}

double tile_count(const LayoutProblem& problem, int tile_columns) {
  return static_cast<double>(ceil_div(problem.rows, kernels::kWarpgroupRows)) *
         static_cast<double>(ceil_div(problem.columns, tile_columns));
}

double bitmap_bytes(const LayoutProblem& problem, kernels::bitmap::Format format) {
  const double tiles = tile_count(problem, format.columns());
  const auto nonzeros = static_cast<kernels::u32>(problem.density * problem.elements() / std::max(tiles, 1.0));
  return tiles * (format.tile_bytes(nonzeros) + sizeof(std::uint64_t));
}

GatherProblem as_gather(const LayoutProblem& problem) {
  return {problem.rows, problem.columns, std::llround(problem.density * problem.elements()), problem.gpu};
}

double matrix_bytes(const LayoutProblem& problem, Layout layout) {
  const kernels::Operands operands = problem.layouts.at(layout);
  const int element_bytes = kernels::bytes_of(operands.w);
  if (layout == Layout::dense) return problem.elements() * element_bytes;
  if (layout == Layout::gather) {
    const GatherProblem gather = as_gather(problem);
    return gather_bytes(gather, gather_copies(gather, problem.expected_tokens));
  }
  if (layout == Layout::bitmap) return bitmap_bytes(problem, {element_bytes});
  // The split layout has a second tile for each violating one.
  return (1 + problem.violating_share) * tile_count(problem, operands.atom_columns()) *
         kernels::two_of_four::tile_bytes(element_bytes);
}

double matrix_us(const LayoutProblem& whole, Layout layout, std::int64_t tokens) {
  if (layout == Layout::gather) {
    const GatherProblem gather = as_gather(whole);
    return kGather.at(tokens) *
           gather_launches(gather, gather_copies(gather, whole.expected_tokens), tokens).front().us;
  }
  LayoutProblem part = whole;
  part.rows = std::clamp<std::int64_t>(whole.rows, 1, kMaxSide);
  part.columns = std::clamp<std::int64_t>(whole.columns, 1, kMaxSide);
  const Problem product{.operands = part.layouts.at(layout),
                        .rows = part.rows,
                        .columns = part.columns,
                        .tokens = std::min(tokens, kMaxTokens),
                        .w_bytes = std::llround(matrix_bytes(part, layout)),
                        .tile_offsets = {},
                        .multiprocessors = part.gpu.multiprocessors,
                        .peak_bytes_per_us = part.gpu.peak_bytes_per_us,
                        .target = part.gpu.target};
  const double parts = std::max(whole.elements() / part.elements(), 1.0) * static_cast<double>(tokens) /
                       static_cast<double>(product.tokens);
  return parts * correction(layout, whole.density, product) *
         std::ranges::min(estimates(product, {}), {}, &Estimate::us).us;
}

}  // namespace

double layout_bytes(const LayoutProblem& problem, Layout layout) {
  return static_cast<double>(problem.matrices) * matrix_bytes(problem, layout);
}

double layout_us(const LayoutProblem& problem, Layout layout, std::int64_t tokens) {
  return static_cast<double>(problem.matrices) * matrix_us(problem, layout, tokens);
}

}  // namespace sievemm::plan
