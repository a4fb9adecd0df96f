#include <array>

#include "core/log.hpp"
#include "cuda/launch/tiled_weight.hpp"
#include "cuda/layouts/dense/packer.hpp"
#include "cuda/layouts/dense/rates.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/layouts/quantized/ops.hpp"
#include "cuda/plan/sm80.hpp"
#include "cuda/plan/staged.hpp"
#include "cuda/runtime/tensor_map.hpp"
#include "sievemm/forms.hpp"

namespace sievemm::gpu {
namespace dense_layout {
namespace {

using plan::staged::For;

// clang-format off
constexpr std::array kSm90Defaults = std::to_array<plan::staged::Default>({
    // M    N  atoms  stages  staged  tiles  multicast  per SM  cluster
    {128,   8,     2,      3,      0,     1,         1,      2,  false},
    { 64,   8,     4,      2,      0,     1,         1,      2,   true},
    {128,  16,     2,      3,      0,     1,         1,      2,  false},
    { 64,  16,     4,      2,      0,     1,         1,      2,   true},
    {128,  32,     2,      2,      0,     1,         1,      2,  false},
    { 64,  32,     4,      2,      0,     1,         1,      2,   true},
    {128,  64,     2,      4,     64,     1,         1,      1,  false},
    { 64,  64,     2,      7,      0,     1,         1,      1,   true},
    {128,  64,     2,      4,      0,     1,         1,      1,   true},
    { 64,  64,     2,      6,     64,     1,         1,      1,  false, For::unpromoted},
    { 64, 128,     2,      4,    128,     1,         1,      1,  false, For::unpromoted},
    { 64, 128,     2,      4,      0,     1,         1,      1,   true, For::unpromoted},
    {128, 128,     2,      3,     64,     1,         1,      1,  false},
    {128, 128,     2,      3,      0,     1,         1,      1,   true},
    {256, 128,     1,      4,    128,     2,         2,      1,  false, For::promoted},
    { 64, 160,     1,      7,    160,     1,         1,      1,  false, For::unpromoted},
    {128, 160,     1,      6,      0,     1,         1,      1,   true},
    {128, 160,     1,      5,    160,     1,         2,      1,  false, For::promoted},
    {256, 160,     1,      4,     32,     2,         2,      1,  false, For::unpromoted},
    {128, 192,     1,      4,    192,     1,         2,      1,  false},
    {128, 208,     1,      4,    208,     1,         2,      1,  false, For::promoted},
    {128, 224,     1,      4,    112,     1,         2,      1,  false, For::unpromoted},
    {128, 256,     1,      4,    128,     1,         2,      1,  false, For::unpromoted},
});

constexpr std::array kSm90Grouped = std::to_array<plan::staged::Default>({
    // M    N  atoms  stages  staged  tiles  multicast  per SM  cluster
    {128,   8,     2,      3,      0,     1,         1,      2,  false},
    {128,  16,     2,      3,      0,     1,         1,      2,  false},
    {128,  32,     2,      2,      0,     1,         1,      2,  false},
    {128,  64,     2,      4,     64,     1,         1,      1,  false},
    {128, 128,     2,      3,     64,     1,         1,      1,  false},
    {128, 192,     1,      4,    192,     1,         2,      1,  false, For::promoted},
    {128, 256,     1,      4,    128,     1,         2,      1,  false, For::unpromoted},
});

constexpr std::array kSm80Defaults = std::to_array<plan::sm80::Default>({
    //    block            warp       stages  per SM
    {{ 64,   8, 128}, {16,  8, 128},      5,      2},
    {{ 64,  16, 128}, {16, 16, 128},      4,      2},
    {{ 64,  32, 128}, {32, 16, 128},      4,      2},
    {{ 64,  64, 128}, {32, 32, 128},      3,      2},
    {{128,  64,  64}, {64, 32,  64},      4,      2},
    {{128, 128,  64}, {64, 64,  64},      3,      2},
});
// Widening fp8, or moving its accumulators, leaves no registers for so large a warp as the last.
constexpr plan::sm80::Default kWidestInFp8{{128, 128, 64}, {64, 32, 64}, 4, 1};

// The widest gives a thread 8 rows by 8 tokens.
constexpr std::array kFullF32Defaults = std::to_array<plan::sm80::Default>({
    //    block            warp       stages  per SM
    {{ 64,   8, 128}, {16,  8, 128},      5,      2},
    {{ 64,  16, 128}, {32, 16,  64},      4,      2},
    {{ 64,  32, 128}, {32, 32,  64},      4,      2},
    {{128,  64, 128}, {64, 32,  64},      3,      1},
    {{128, 128, 128}, {64, 32, 128},      3,      1},
});
// clang-format on

std::vector<kernels::Config> sm80_defaults(kernels::Operands operands) {
  if (operands.full_f32) return plan::sm80::configs_of(operands, kFullF32Defaults);
  std::array list = kSm80Defaults;
  if (is_fp8(operands.x)) list.back() = kWidestInFp8;
  return plan::sm80::configs_of(operands, list);
}

std::vector<kernels::Config> sm90_defaults(kernels::Operands operands) {
  return plan::staged::configs_of(operands, kSm90Defaults);
}

std::vector<kernels::Config> sm90_grouped(kernels::Operands operands) {
  return plan::staged::configs_of(operands, kSm90Grouped);
}

plan::Costs sm90_costs(const plan::Problem& problem, const kernels::Config& config) {
  return plan::staged::costs(problem, config, problem.rates_of(Layout::dense));
}

double bytes(const plan::LayoutProblem& problem) { return problem.elements() * problem.element_bytes(); }

/// Only where the caller named this layout is a matrix used in place.
std::unique_ptr<PackedWeight> pack(const Matrix& matrix, Device device, const WeightOptions& options) {
  using namespace dense_packer;
  require_room(matrix, packed_bytes(matrix), device);
  const ConstTensor dense = matrix.device().is_cuda() ? values_on_gpu(matrix) : to_dense(matrix);
  const bool may_borrow = options.layout == Layout::dense;
  if (may_borrow && is_usable(dense, device)) {
    return std::make_unique<TiledWeight>(borrow(dense, options.stream), device, options);
  }
  if (may_borrow && dense.device == device) {
    log_info("W is copied: its rows are not contiguous, or don't start at multiples of {} bytes", kMapAlignment);
  }
  return std::make_unique<TiledWeight>(copy_into_rows(dense, device, allocator_of(options), options.stream), device,
                                       options);
}

/// Borrowed rows may have gaps.
PackedTiles copy_rows(const PackedTiles& packed, Device device, const Allocator& allocator, Stream stream) {
  return dense_packer::copy_into_rows(dense_packer::view_of(packed), device, allocator, stream);
}

constexpr std::array kTypicalMasks = std::to_array<Mask>({{0}});

constexpr TiledOps kTiled{
    .sm80 = {sm80_defaults, plan::sm80::costs},
    .sm90 = {sm90_defaults, sm90_costs, sm90_grouped},
    .fit = plan::staged::fit,
    .broken_rule = plan::staged::broken_rule,
    .expand = dense_packer::expand,
    .copy = copy_rows,
};

constexpr LayoutOps kOps{
    .layout = Layout::dense,
    .name = "dense",
    .folder = "dense",
    .why_unsupported = takes_every_type,
    .suits = suits_every_mask,
    .min_bits = [](int element_bits) { return element_bits; },
    .bytes = bytes,
    .us = plan::tiled_us<Layout::dense>,
    .ways = plan::tiled_ways<Layout::dense>,
    .rates = kRates,
    .typical_masks = kTypicalMasks,
    .pack = pack,
    .restore = restore_tiles,
    .kernels = dense_packer::sources,
    .tiled = &kTiled,
    .quantized = &kQuantizedDenseOps,
};

}  // namespace
}  // namespace dense_layout

extern const LayoutOps kDenseOps = dense_layout::kOps;

}  // namespace sievemm::gpu
