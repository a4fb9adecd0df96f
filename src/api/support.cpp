#include "api/support.hpp"

#include <array>
#include <limits>

#include "core/fail.hpp"
#include "core/options.hpp"
#include "cuda/layouts/ops.hpp"
#include "sievemm/quantize.hpp"
#include "sparsity/quantized/formats.hpp"

namespace sievemm {
namespace {

using enum DType;

constexpr std::array kF16Outputs = {f16, f32};
constexpr std::array kBf16Outputs = {bf16, f32};
constexpr std::array kF32Outputs = {f32};
constexpr std::array kFp8Outputs = {bf16, f16, f32, e4m3, e5m2};
constexpr std::array kS8Outputs = {s32, s8, f16, bf16, f32};

/// One more product of -128 and -128 would overflow s32.
constexpr std::int64_t kMaxS8Columns = std::numeric_limits<std::int32_t>::max() / (128 * 128);

bool is_fp8(DType dtype) { return dtype == e4m3 || dtype == e5m2; }

std::string why_no_kernel(Device device, DType dtype, Layout layout, Precision precision) {
  if (!device.is_cuda() || layout == Layout::automatic) return {};
  const std::string why = gpu::ops_of(layout).why_unsupported(dtype, precision);
  return why.empty() ? why : fmt::format("The GPU's {} layout {}", name(layout), why);
}

std::string why_not_precision(DType dtype, Precision precision) {
  if (precision == Precision::tf32 && dtype != f32) {
    return fmt::format("tf32 is a precision of f32 operands, not of {}. Convert them, or drop it.", name(dtype));
  }
  if (precision == Precision::fast_accumulation && !is_fp8(operand_type(dtype))) {
    return fmt::format("Fast accumulation is for e4m3 and e5m2 operands, not for {}. Drop it.", name(dtype));
  }
  return {};
}

std::string why_not_alike(std::span<const Matrix> matrices) {
  if (matrices.empty()) return "The batch has no matrix. Give it one or more.";
  const Matrix& first = matrices[0];
  for (std::size_t i = 1; i < matrices.size(); ++i) {
    const Matrix& other = matrices[i];
    if (format_of(other) != format_of(first)) {
      return fmt::format("W[{}] is not quantised as W[0] is, but a batch has one format. Pack them apart.", i);
    }
    if (other.rows() == first.rows() && other.columns() == first.columns() && other.dtype() == first.dtype()) continue;
    return fmt::format("W[{}] is {}x{} {} and W[0] is {}x{} {}, but a batch has one shape and type. Pack them apart.",
                       i, other.rows(), other.columns(), name(other.dtype()), first.rows(), first.columns(),
                       name(first.dtype()));
  }
  return {};
}

}  // namespace

std::string one_of(std::span<const DType> types) {
  std::string list(name(types[0]));
  for (std::size_t i = 1; i < types.size(); ++i)
    list.append(i + 1 < types.size() ? ", " : " or ").append(name(types[i]));
  return list;
}

DType operand_type(DType weights) {
  if (weights == e2m1 || weights == e2m3 || weights == e3m2) return e4m3;
  return weights == e4m3fnuz || weights == e5m2fnuz ? bf16 : weights;
}

std::span<const DType> x_types(DType weights) {
  static constexpr std::array kFp8 = {e4m3, e5m2, e4m3};
  static constexpr std::array kS8 = {s8};
  switch (operand_type(weights)) {
    case e4m3: return std::span(kFp8).first(2);
    case e5m2: return std::span(kFp8).last(2);
    case s8: return kS8;
    default: return output_types(weights).first(1);
  }
}

std::span<const DType> output_types(DType weights) {
  switch (operand_type(weights)) {
    case f16: return kF16Outputs;
    case bf16: return kBf16Outputs;
    case f32: return kF32Outputs;
    case e4m3:
    case e5m2: return kFp8Outputs;
    case s8: return kS8Outputs;
    default: return {};
  }
}

std::pair<DType, DType> common_types(DType w, DType x) {
  const auto either_is = [&](DType dtype) { return w == dtype || x == dtype; };
  const auto both = [](DType dtype) { return std::pair(dtype, dtype); };
  if (either_is(f32) || (either_is(f16) && either_is(bf16))) return both(f32);
  if (either_is(bf16)) return both(bf16);
  if (either_is(f16) || (either_is(s8) && w != x)) return both(f16);
  if (operand_type(w) == bf16 || operand_type(x) == bf16) return both(bf16);
  return {operand_type(w), operand_type(x)};
}

std::pair<DType, DType> common_types(const Matrix& w, DType w_dtype, DType x) {
  if (is_quantized(w) && (x == f16 || x == bf16 || x == f32)) return {x, x};
  return common_types(w_dtype, x);
}

std::vector<Layout> layouts_to_try(Device device, DType dtype, Layout layout, Precision precision) {
  if (layout != Layout::automatic) return {layout};
  std::vector layouts{Layout::two_of_four, Layout::bitmap, Layout::dense};
  std::erase_if(layouts, [&](Layout one) { return !why_no_kernel(device, dtype, one, precision).empty(); });
  return layouts;
}

std::string why_unsupported(Device device, DType dtype, Layout layout, Precision precision) {
  if (output_types(dtype).empty()) {
    return fmt::format("Products take s8 and floats of up to 32 bits, not {}. Convert the operands to f32{}.",
                       name(dtype), command_hint("dtype", "f32"));
  }
  if (std::string why = why_not_precision(dtype, precision); !why.empty()) return why;
  return why_no_kernel(device, dtype, layout, precision);
}

std::string why_unsupported(Device device, DType dtype, Layout layout, Precision precision,
                            const std::optional<QuantizeOptions>& quantization) {
  if (!quantization) return why_unsupported(device, dtype, layout, precision);
  if (precision != Precision::standard) return "Quantised weights take no shortcut in precision. Drop it.";
  if (layout == Layout::automatic) layout = Layout::dense;
  if (std::string why = gpu::why_no_codes(layout, description_of(quantization->format).bits); !why.empty()) return why;
  if (dtype != f16 && dtype != bf16 && dtype != f32) {
    return fmt::format("Quantised weights multiply an X of f16, bf16 or f32, not {}. Choose one of those.",
                       name(dtype));
  }
  const std::string why = device.is_cuda() ? gpu::ops_of(layout).quantized->why_unsupported(dtype, precision) : "";
  return why.empty() ? why : "A GPU " + why;
}

std::string why_too_long(DType dtype, std::int64_t columns) {
  if (dtype != s8 || columns <= kMaxS8Columns) return {};
  return fmt::format("W has k = {}, but s8 sums can overflow s32 past k = {}. Split W along k, or convert it to f32{}.",
                     columns, kMaxS8Columns, command_hint("dtype", "f32"));
}

std::string why_unfit(std::span<const Matrix> matrices, const WeightOptions& options, std::optional<DType> dtype) {
  if (std::string why = why_not_alike(matrices); !why.empty()) return why;
  for (const std::int64_t count : options.tokens) {
    if (count < 0) return fmt::format("{} tokens can't be expected. Token counts start at 0.", count);
  }
  const Matrix& first = matrices[0];
  const DType type = dtype.value_or(first.dtype());
  if (std::string why = why_too_long(type, first.columns()); !why.empty()) return why;
  return why_unsupported(device_for(matrices, options), type, options.layout, options.precision,
                         quantize_options_of(first));
}

std::string why_not_in_pattern(std::span<const Matrix> matrices, const WeightOptions& options) {
  const Pattern pattern = pattern_for(options.precision);
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    const PatternCheck result = check(matrices[i], pattern, options.stream);
    if (result.ok()) continue;
    return fmt::format("{} {} Prune it to {}{}, or choose the layout auto.",
                       matrices.size() > 1 ? fmt::format("W[{}]", i) : "W", to_string(result), name(pattern),
                       command_hint("pattern", name(pattern)));
  }
  return {};
}

}  // namespace sievemm
