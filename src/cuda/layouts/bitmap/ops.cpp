#include <algorithm>
#include <array>

#include "cuda/launch/tiled_weight.hpp"
#include "cuda/layouts/bitmap/masks.hpp"
#include "cuda/layouts/bitmap/packer.hpp"
#include "cuda/layouts/bitmap/rates.hpp"
#include "cuda/layouts/bitmap/sm90_planning.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/layouts/quantized/ops.hpp"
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

double us(const plan::LayoutProblem& problem, std::int64_t tokens) {
  const plan::Rates rates = problem.rates_of(Layout::bitmap);
  double correction = plan::correction(rates, tokens);
  if (tokens > 256) {
    correction = std::min(correction, rates["correction_empty"] + rates["correction_per_density"] * problem.density);
  }
  return plan::tiled_us(problem, Layout::bitmap, tokens, correction);
}

constexpr std::array kTypicalMasks = std::to_array<Mask>({{0.5}, {0.8}});

constexpr TiledOps kTiled{
    .sm80 = {sm80_defaults, plan::sm80::costs},
    .sm90 = {sm90::defaults, sm90::costs},
    .fit = sm90::fit,
    .broken_rule = sm90::broken_rule,
    .expand = BitmapPacker<Layout::bitmap>::expand,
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
    .pack = BitmapPacker<Layout::bitmap>::pack,
    .restore = restore_tiles,
    .kernels = BitmapPacker<Layout::bitmap>::sources,
    .tiled = &kTiled,
    .quantized = &kQuantizedBitmapOps,
};

}  // namespace
}  // namespace bitmap_layout

extern const LayoutOps kBitmapOps = bitmap_layout::kOps;

}  // namespace sievemm::gpu
