#include <algorithm>
#include <array>
#include <cmath>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "cuda/launch/tiled_weight.hpp"
#include "cuda/layouts/bitmap/packer.hpp"
#include "cuda/layouts/bitmap/rates.hpp"
#include "cuda/layouts/bitmap/sm90_planning.hpp"
#include "cuda/layouts/bitmap/tile.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/sm80.hpp"

namespace sievemm::gpu {
namespace bitmap_layout {
namespace {

// clang-format off
// A warp is as wide as it can be, since each expands its rows for itself.
constexpr std::array kSm80Defaults = std::to_array<plan::sm80::Default>({
    //    block            warp       stages  per SM
    {{ 64,   8, 512}, {16,   8, 512},     2,      2},
    {{ 64,  16, 256}, {16,  16, 256},     2,      2},
    {{ 64,  32, 128}, {16,  32, 128},     2,      2},
    {{128,  64, 128}, {16,  64, 128},     3,      1},
    {{128, 128,  64}, {32,  64,  64},     3,      1},
});
// clang-format on

std::vector<kernels::Config> sm80_defaults(kernels::Operands operands) {
  return plan::sm80::configs_of(operands, kSm80Defaults);
}

/// To the nearest 5. The edges lie a little off the halves, where masks such as 7 in 8 would fall on either side.
int percent_class(double share) { return 5 * static_cast<int>(std::floor(20 * share + 0.55)); }

/// By how many whole tens of percent the heaviest row of tiles passes the mean. An uneven mask wants other ways to
/// share out work.
int unevenness_class(const plan::Problem& problem) {
  const std::span<const std::uint64_t> offsets = problem.tile_offsets;
  const std::int64_t rows = ceil_div(problem.rows, kernels::bitmap::kTileRows);
  const std::int64_t across =
      ceil_div(problem.columns, kernels::bitmap::Format{bytes_of(problem.operands.w)}.columns());
  if (rows * across == 0) return 0;
  std::uint64_t heaviest = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    heaviest = std::max(heaviest, offsets[(row + 1) * across] - offsets[row * across]);
  }
  return 10 * static_cast<int>(10 * heaviest * rows / offsets[rows * across] - 10);
}

std::string mask_class(const plan::Problem& problem, double sparsity) {
  return fmt::format("{}% sparse {}% uneven", percent_class(sparsity), unevenness_class(problem));
}

double tiles_of(const plan::LayoutProblem& problem) { return problem.tiles(kernels::bitmap::kTileRowBytes); }

std::uint64_t mean_tile_bytes(const plan::LayoutProblem& problem) {
  const double nonzeros = problem.density * problem.elements() / std::max(tiles_of(problem), 1.0);
  return kernels::bitmap::Format{problem.element_bytes()}.tile_bytes(static_cast<kernels::u32>(nonzeros));
}

std::vector<std::uint64_t> even_offsets(const plan::LayoutProblem& problem) {
  const std::uint64_t tile_bytes = mean_tile_bytes(problem);
  std::vector<std::uint64_t> offsets(static_cast<std::size_t>(tiles_of(problem)) + 1);
  for (std::size_t tile = 0; tile < offsets.size(); ++tile) offsets[tile] = tile * tile_bytes;
  return offsets;
}

double bytes(const plan::LayoutProblem& problem) {
  return tiles_of(problem) * static_cast<double>(mean_tile_bytes(problem) + sizeof(std::uint64_t));
}

double us(const plan::LayoutProblem& problem, std::int64_t tokens) {
  const plan::Rates rates = problem.rates_of(Layout::bitmap);
  double correction = plan::correction(rates, tokens);
  if (tokens > 256) {
    correction = std::min(correction, rates["correction_empty"] + rates["correction_per_density"] * problem.density);
  }
  return plan::tiled_us(problem, Layout::bitmap, tokens, correction);
}

std::unique_ptr<PackedWeight> pack(const Matrix& matrix, Device device, const WeightOptions& options) {
  using namespace bitmap_packer;
  require_room(matrix, min_bytes(matrix), device);
  return std::make_unique<TiledWeight>(matrix.device().is_cuda()
                                           ? pack_on_gpu(values_on_gpu(matrix), allocator_of(options), options.stream)
                                           : pack_on_host(matrix),
                                       device, options);
}

constexpr std::array kTypicalMasks = std::to_array<Mask>({{0.5}, {0.8}});

constexpr TiledOps kTiled{
    .sm80 = {sm80_defaults, plan::sm80::costs},
    .sm90 = {sm90::defaults, sm90::costs},
    .fit = sm90::fit,
    .broken_rule = sm90::broken_rule,
    .expand = bitmap_packer::expand,
    .copy = copy_tiles,
    .mask_class = mask_class,
    .even_offsets = even_offsets,
};

constexpr LayoutOps kOps{
    .layout = Layout::bitmap,
    .name = "bitmap",
    .folder = "bitmap",
    .why_unsupported = takes_every_type,
    .suits = suits_every_mask,
    .min_bits = [](int /*element_bits*/) { return 1; },
    .bytes = bytes,
    .us = us,
    .ways = plan::tiled_ways<Layout::bitmap>,
    .rates = kRates,
    .typical_masks = kTypicalMasks,
    .pack = pack,
    .kernels = bitmap_packer::sources,
    .tiled = &kTiled,
};

}  // namespace
}  // namespace bitmap_layout

extern const LayoutOps kBitmapOps = bitmap_layout::kOps;

}  // namespace sievemm::gpu
