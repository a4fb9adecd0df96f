#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "core/placement.hpp"
#include "cuda/launch/gpu_weight.hpp"
#include "cuda/layouts/ops.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm::gpu {

// Each is in its folder's ops.cpp.
extern const LayoutOps kDenseOps;
extern const LayoutOps kBitmapOps;
extern const LayoutOps kTwoOfFourOps;
extern const LayoutOps kGatherOps;
extern const LayoutOps kSplitOps;
extern const LayoutOps kHybridOps;

std::span<const LayoutOps* const> all_layouts() {
  static constexpr std::array kTable = {&kDenseOps, &kBitmapOps, &kTwoOfFourOps, &kGatherOps, &kSplitOps, &kHybridOps};
  return kTable;
}

const LayoutOps& ops_of(Layout layout) {
  const auto table = all_layouts();
  const auto found = std::ranges::find(table, layout, &LayoutOps::layout);
  if (found == table.end()) {
    refuse("No layout has the number {}. Choose one of {}.", static_cast<int>(layout), layout_names(", "));
  }
  return **found;
}

const LayoutOps& ops_of(Layout layout, const kernels::Quantization& quantization) {
  if (quantization.code == kernels::Code::none) return ops_of(layout);
  if (const std::string why = why_no_codes(layout, quantization.bits()); !why.empty()) throw InputError(why);
  return *ops_of(layout).quantized;
}

std::string why_no_codes(Layout layout, int bits) {
  if (ops_of(layout).quantized == nullptr) {
    return fmt::format("Quantised weights have no {} layout. Choose auto, dense, 2:4 or, in 8 bits, bitmap.",
                       ops_of(layout).name);
  }
  if (kernels::w_operand_of(layout) != kernels::WOperand::registers || bits == 8) return {};
  return fmt::format("4-bit weights have no {} layout, as dense would be faster. Choose auto, dense or 2:4.",
                     ops_of(layout).name);
}

std::string takes_16_bit_floats(DType dtype, Precision /*precision*/) {
  if (operand_type(dtype) == DType::f16 || operand_type(dtype) == DType::bf16) return {};
  const bool is_wider = dtype == DType::f32;
  return fmt::format("takes f16 and bf16, not {}. Choose the layout auto, or {} W{}.", name(dtype),
                     is_wider ? "round" : "widen", command_hint("dtype", is_wider ? "bf16" : "f16"));
}

void require_tiled(Layout layout) {
  const LayoutOps& ops = ops_of(layout);
  if (ops.tiled == nullptr) {
    refuse(
        "The {} layout has no tile shapes to name, list or tune: its work is shared out when W is packed. Name no "
        "block, warp, instruction, stages or split-K, or choose another layout.",
        ops.name);
  }
}

const TiledOps& tiled_ops_of(Layout layout, const kernels::Quantization& quantization) {
  require_tiled(layout);
  return *ops_of(layout, quantization).tiled;
}

std::string layout_names(std::string_view separator, bool only_tiled) {
  std::string names;
  for (const LayoutOps* ops : all_layouts()) {
    if (ops->tiled != nullptr || !only_tiled) names.append(names.empty() ? "" : separator).append(ops->name);
  }
  return names;
}

std::unique_ptr<PackedWeight> pack(Layout layout, const Matrix& matrix, Device device, const WeightOptions& options) {
  if (matrix.rows() > kLargestDimension || matrix.columns() > kLargestDimension) {
    refuse("W is {}x{}, but on a GPU neither size can pass {}. Split the matrix.", matrix.rows(), matrix.columns(),
           kLargestDimension);
  }
  if (matrix.device().is_cuda()) require_aligned(values_on_gpu(matrix), "W");
  return (is_quantized(matrix) ? *ops_of(layout).quantized : ops_of(layout)).pack(matrix, device, options);
}

}  // namespace sievemm::gpu
