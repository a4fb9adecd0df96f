#include <algorithm>
#include <bit>
#include <cmath>

#include <array>
#include <numbers>
#include "core/log.hpp"
#include "cuda/launch/tiled_weight.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/layouts/split/packer.hpp"
#include "cuda/layouts/split/rates.hpp"
#include "cuda/layouts/split/remainders.hpp"
#include "cuda/layouts/two_of_four/packer.hpp"
#include "cuda/plan/sm80.hpp"
#include "cuda/plan/staged.hpp"

namespace sievemm::gpu {
namespace split_layout {
namespace {

/// The first part is in that layout, so its types and configs serve here too.
const LayoutOps& first_part() { return ops_of(Layout::two_of_four); }

/// A k-tile that touches any remainder is taken twice.
plan::Costs sm80_costs(const plan::Problem& problem, const kernels::Config& config) {
  const int tiles =
      kernels::units_touched(config.rows, kernels::kWarpgroupRows) * kernels::Sm80Config{config}.metadata_atoms();
  return plan::sm80::costs_with_visits(problem, config, 2 - std::pow(1 - plan::violating_share(problem), tiles));
}

/// A remainder is one more tile to load and multiply, but no more X.
plan::Costs sm90_costs(const plan::Problem& problem, const kernels::Config& config) {
  plan::Costs costs = first_part().tiled->sm90.costs(problem, config);
  const double share = plan::violating_share(problem);
  const int tiles = config.row_tiles() * config.stage_atoms();
  const double remainder_us = costs.k_tile_us / tiles + problem.rates_of(Layout::split)["stage_us"];
  costs.sustained_k_tile_us *= 1 + share;
  if (problem.tokens > config.tokens || problem.tile_offsets.empty()) {
    costs.k_tile_us += share * tiles * remainder_us;
    return costs;
  }
  for (const int remainders : plan::remainders_in_k_tiles(problem, config)) {
    costs.each_k_tile_us.push_back(costs.k_tile_us + remainders * remainder_us);
  }
  return costs;
}

/// By the share of tiles that have a remainder, in percent, up to the next power of two.
std::string mask_class(const plan::Problem& problem, double /*sparsity*/) {
  const std::uint64_t tiles = problem.tile_offsets.size();
  const std::uint64_t violating = tiles - std::ranges::count(problem.tile_offsets, 0U);
  const std::uint64_t percent = violating == 0 ? 0 : std::bit_ceil((100 * violating + tiles - 1) / tiles);
  return fmt::format("up to {}% violating", std::min<std::uint64_t>(percent, 100));
}

/// Planning asks only which of them are 0. Multiples of the golden ratio fall evenly, and in step with no row.
std::vector<std::uint64_t> even_offsets(const plan::LayoutProblem& problem) {
  std::vector<std::uint64_t> offsets(static_cast<std::size_t>(problem.tiles(kernels::kSwizzleBytes)));
  for (std::size_t tile = 0; tile < offsets.size(); ++tile) {
    offsets[tile] = std::fmod(static_cast<double>(tile) * std::numbers::phi, 1) < problem.violating_share ? 1 : 0;
  }
  return offsets;
}

double bytes(const plan::LayoutProblem& problem) {
  const double remainders = problem.violating_share * problem.tiles(kernels::kSwizzleBytes);
  return first_part().bytes(problem) + remainders * kernels::two_of_four::tile_bytes(problem.element_bytes());
}

std::unique_ptr<PackedWeight> pack(const Matrix& matrix, Device device, const WeightOptions& options) {
  using namespace split_packer;
  require_room(matrix, two_of_four_packer::packed_bytes(matrix), device);
  const PackedTiles packed = matrix.device().is_cuda()
                                 ? pack_on_gpu(values_on_gpu(matrix), allocator_of(options), options.stream)
                                 : pack_on_host(matrix);
  log_info("{} of {} tiles violate the pattern", violating_tiles(*packed.index), packed.index->tiles());
  return std::make_unique<TiledWeight>(packed, device, options);
}

constexpr std::array kTypicalMasks = std::to_array<Mask>({{0.5, true, 0.02}, {0.5, true, 0.2}});

constexpr TiledOps kTiled{
    .sm80 = {[](kernels::Operands operands) { return first_part().tiled->sm80.defaults(operands); }, sm80_costs},
    .sm90 = {[](kernels::Operands operands) { return first_part().tiled->sm90.defaults(operands); }, sm90_costs},
    .fit = plan::staged::fit,
    .broken_rule = plan::staged::broken_rule,
    .expand = split_packer::expand,
    .copy = copy_tiles,
    .takes_groups = false,
    .mask_class = mask_class,
    .even_offsets = even_offsets,
};

constexpr LayoutOps kOps{
    .layout = Layout::split,
    .name = "split",
    .folder = "split",
    .why_unsupported = [](DType dtype, Precision precision) { return first_part().why_unsupported(dtype, precision); },
    .suits = [](const plan::LayoutProblem& problem) { return problem.violating_share > 0; },
    .min_bits = [](int element_bits) { return first_part().min_bits(element_bits); },
    .bytes = bytes,
    .us = plan::tiled_us<Layout::split>,
    .ways = plan::tiled_ways<Layout::split>,
    .rates = kRates,
    .typical_masks = kTypicalMasks,
    .pack = pack,
    .restore = restore_tiles,
    .kernels = split_packer::sources,
    .tiled = &kTiled,
};

}  // namespace
}  // namespace split_layout

extern const LayoutOps kSplitOps = split_layout::kOps;

}  // namespace sievemm::gpu
