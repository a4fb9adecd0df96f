#include "cuda/layouts/bitmap/masks.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "cuda/layouts/bitmap/tile.hpp"

namespace sievemm::gpu::bitmap_layout {
namespace {

/// To the nearest 5. The edges lie a little off the halves, where masks such as 7 in 8 would fall on either side.
int percent_class(double share) { return 5 * static_cast<int>(std::floor(20 * share + 0.55)); }

/// By how many whole tens of percent the heaviest row of tiles passes the mean. An uneven mask wants other ways to
/// share out work.
int unevenness_class(const plan::Problem& problem) {
  const std::span<const std::uint64_t> offsets = problem.tile_offsets;
  const std::int64_t rows = ceil_div(problem.rows, kernels::bitmap::kTileRows);
  const std::int64_t across =
      ceil_div(problem.columns, kernels::bitmap::Format{problem.operands.stored_bytes()}.columns());
  if (rows * across == 0) return 0;
  std::uint64_t heaviest = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    heaviest = std::max(heaviest, offsets[(row + 1) * across] - offsets[row * across]);
  }
  return 10 * static_cast<int>(10 * heaviest * rows / offsets[rows * across] - 10);
}

kernels::bitmap::Format format_of(const plan::LayoutProblem& problem) {
  return {problem.operands(Layout::bitmap).stored_bytes()};
}

double tiles_of(const plan::LayoutProblem& problem) {
  return problem.tiles(format_of(problem).columns() * problem.element_bytes());
}

std::uint64_t mean_tile_bytes(const plan::LayoutProblem& problem) {
  const double nonzeros = problem.density * problem.elements() / std::max(tiles_of(problem), 1.0);
  const int scale_bytes =
      format_of(problem).columns() / kernels::Quantization::kTileColumns * problem.quantization.scale_bytes();
  return format_of(problem).tile_bytes(static_cast<kernels::u32>(nonzeros)) + scale_bytes;
}

}  // namespace

std::string mask_class(const plan::Problem& problem, double sparsity) {
  return fmt::format("{}% sparse {}% uneven", percent_class(sparsity), unevenness_class(problem));
}

std::vector<std::uint64_t> offsets_with(const plan::LayoutProblem& problem, std::uint64_t tile_bytes) {
  std::vector<std::uint64_t> offsets(static_cast<std::size_t>(tiles_of(problem)) + 1);
  for (std::size_t tile = 0; tile < offsets.size(); ++tile) offsets[tile] = tile * tile_bytes;
  return offsets;
}

double bytes_with(const plan::LayoutProblem& problem, std::uint64_t tile_bytes) {
  return tiles_of(problem) * static_cast<double>(tile_bytes + sizeof(std::uint64_t));
}

std::vector<std::uint64_t> even_offsets(const plan::LayoutProblem& problem) {
  return offsets_with(problem, mean_tile_bytes(problem));
}

double bytes(const plan::LayoutProblem& problem) { return bytes_with(problem, mean_tile_bytes(problem)); }

}  // namespace sievemm::gpu::bitmap_layout
