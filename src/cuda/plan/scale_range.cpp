#include "cuda/plan/scale_range.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "core/parallel.hpp"
#include "cuda/plan/types.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::gpu {
namespace {

using kernels::Code;
using kernels::Quantization;

constexpr int kUnbounded = 1000;  // as an exponent
constexpr int kMaxShrinking = 8;
constexpr std::int64_t kMinScalesForThreads = 1 << 14;

double magnitude_at(const TensorView& scales, std::int64_t index) {
  return std::abs(decode_scale(scales.dtype, load_bits(scales.data, bit_width(scales.dtype), index)));
}

double stored_scale(const QuantizedForm& form, std::int64_t index) { return magnitude_at(form.scales, index); }

/// Each value that the scales have, at least once. Narrow scales have far fewer values than a layer has groups.
ConstTensor values_among(const ConstTensor& scales) {
  const int width = bit_width(scales.dtype);
  if (width > 16 || scales.size() < std::min<std::int64_t>(1 << width, kMinScalesForThreads)) return scales;
  std::vector<std::uint8_t> occurs(std::size_t{1} << width);
  with_elements(scales.dtype, [&]<class Words>(Words) {
    std::uint8_t* const flags = occurs.data();
    const void* const all = scales.data;
    for (std::int64_t i = 0, count = scales.size(); i < count; ++i) flags[Words::load(all, i)] = 1;
  });
  const Tensor values = zeros(scales.dtype, {std::ranges::count(occurs, 1)});
  for (std::int64_t bits = 0, next = 0; bits < std::ssize(occurs); ++bits) {
    if (occurs[bits] != 0) store_bits(values.data, width, next++, bits);
  }
  return values;
}

bool suits_f32(double value) {
  return value == 0 ||
         (std::abs(value) >= std::numeric_limits<float>::min() && std::abs(value) <= std::numeric_limits<float>::max());
}

std::span<const std::int8_t> zero_points_of(const QuantizedForm& form) {
  return form.zero_points ? std::span(form.zero_points->as<std::int8_t>(), form.zero_points->size())
                          : std::span<const std::int8_t>();
}

/// The converters take every code but e4m3's NaN, and in bf16 add an int4's zero point to 136, which must be exact.
bool converts_exactly(const QuantizedForm& form, const Quantization& how) {
  if (how.code == Code::e4m3) {
    const auto* codes = form.values.as<std::uint8_t>();
    const std::int64_t count = form.values.size();
    constexpr int kCodesAtOnce = 16;
    std::uint8_t most = 0;
#pragma omp parallel for simd reduction(max : most) num_threads(team_if(count / kCodesAtOnce > kParallelWorkOfExpert))
    for (std::int64_t i = 0; i < count; ++i) most = std::max<std::uint8_t>(most, codes[i] & 0x7f);
    return most != 0x7f;
  }
  const bool is_tight = how.code == Code::int4 && form.dtype == DType::bf16;
  return !is_tight || std::ranges::all_of(zero_points_of(form), [](int zero) { return 136 + zero <= 256; });
}

/// The exponents e for which a group's weights, times 2^e, suit X's type.
class Window {
 public:
  Window(const QuantizedForm& form, const Quantization& how)
      : is_f16_(form.dtype == DType::f16), bias_(how.bias_in(kernel_type(form.dtype))) {
    double least = std::numeric_limits<double>::infinity();
    for (const double code : code_values(form.format)) {
      if (code > 0) least = std::min(least, code);
      if (!std::isnan(code)) largest_code_ = std::max(largest_code_, std::abs(code));
    }
    least_code_exponent_ = std::ilogb(least);
    int farthest = 0;
    for (const std::int8_t zero : zero_points_of(form)) farthest = std::max(farthest, std::abs(zero));
    largest_code_ += farthest;
  }

  /// Every weight is then a normal number, or a whole multiple of the least subnormal.
  int lowest(double scale) const {
    if (scale == 0) return -kUnbounded;
    const int exponent = std::ilogb(scale);
    const int last_bit = exponent - 52 + std::countr_zero(std::bit_cast<std::uint64_t>(scale) | std::uint64_t{1} << 52);
    return std::min((is_f16_ ? -14 : -126) - exponent, (is_f16_ ? -24 : -133) - last_bit) - least_code_exponent_;
  }

  /// Neither the scale that makes up for the bias nor a weight overflows, although both are rounded.
  int highest(double scale) const { return highest(scale, bias_); }

  int highest(double scale, int bias) const {
    if (scale == 0) return kUnbounded;
    const double room = (is_f16_ ? 0x1p16 : 0x1p128) * (1 - 0x1p-6);
    return std::ilogb(room / (scale * std::max(largest_code_, std::ldexp(1.0, bias))));
  }

  int bias() const { return bias_; }

 private:
  bool is_f16_;
  int bias_;
  double largest_code_ = 0;
  int least_code_exponent_ = 0;
};

/// Quantisers give a group of zeros any small scale, and that one may vanish.
bool only_zeros_vanish(const Matrix& matrix, const Window& window, int exponent) {
  const QuantizedParts parts(matrix);
  bool only_zeros = true;
  FirstFailure failure;
#pragma omp parallel for reduction(&& : only_zeros) \
    num_threads(team_if(parts.form().scales.size() > kMinScalesForThreads))
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    failure.attempt([&] {
      std::vector<bool> vanishes(parts.groups_across());
      for (std::int64_t group = 0; group < parts.groups_across(); ++group) {
        vanishes[group] = window.lowest(stored_scale(parts.form(), parts.index_of(row, group))) > exponent;
      }
      if (std::ranges::count(vanishes, true) == 0) return;
      for (std::int64_t column = 0; column < matrix.columns() && only_zeros; ++column) {
        const std::int64_t group = parts.group_of(row, column);
        only_zeros = !vanishes[group] || parts.code(row, column) == parts.zero_point(row, group);
      }
    });
  }
  failure.rethrow();
  return only_zeros;
}

/// Such a scale reaches the accumulators in f32.
std::optional<ScaleRange> range_by_row(const QuantizedForm& form) {
  const double factor = matrix_scale_of(form);
  if (!suits_f32(factor)) return std::nullopt;
  for (std::int64_t i = 0; i < form.scales.size() && factor != 1; ++i) {
    if (!suits_f32(stored_scale(form, i) * factor)) return std::nullopt;
  }
  return ScaleRange{1, static_cast<float>(factor)};
}

}  // namespace

double matrix_scale_of(const QuantizedForm& form) {
  if (!form.matrix_scales) return 1;
  const double scale = decode(DType::f32, load_bits(form.matrix_scales->data, 32, 0));
  return form.divides ? 1 / scale : scale;
}

std::optional<ScaleRange> scale_range(const Matrix& quantized, const Quantization& how) {
  const QuantizedForm& form = QuantizedParts(quantized).form();
  if (!converts_exactly(form, how)) return std::nullopt;
  if (how.scales == kernels::Scales::of_row) return range_by_row(form);

  const Window window(form, how);
  const ConstTensor scales = values_among(form.scales);
  const std::int64_t count = scales.size();
  int lowest = -kUnbounded;
  double largest = 0;
#pragma omp parallel for reduction(max : lowest, largest) num_threads(team_if(count > kMinScalesForThreads))
  for (std::int64_t i = 0; i < count; ++i) {
    const double scale = magnitude_at(scales, i);
    lowest = std::max(lowest, window.lowest(scale));
    largest = std::max(largest, scale);
  }

  // As near to the real weights as can be, so that the accumulators overflow only where the real sums do.
  const double matrix_scale = matrix_scale_of(form);
  const int reach = how.scales_as_they_are(kernel_type(form.dtype)) && form.dtype == DType::f16 ? 14 : 126;
  const int real = std::max(matrix_scale != 0 ? std::ilogb(matrix_scale) : 0, -reach - window.bias());
  const int exponent = std::min({std::max(real, lowest), window.highest(largest), reach - window.bias()});
  const auto range_at = [&](int tried, bool fuses) -> std::optional<ScaleRange> {
    const double factor = std::ldexp(matrix_scale, -tried);
    if (tried + window.bias() < -reach || !suits_f32(factor)) return std::nullopt;
    if (tried < lowest && !only_zeros_vanish(quantized, window, tried)) return std::nullopt;
    return ScaleRange{std::ldexp(1.0F, tried + window.bias()), static_cast<float>(factor), fuses};
  };
  // Fusing needs small scales. In bf16 they may shrink only a little for that, or the accumulators could underflow.
  const int fused = std::min(exponent, window.highest(largest, Quantization::fused_bias_in(kernel_type(form.dtype))));
  if (how.can_fuse() && (form.dtype == DType::f16 || fused >= exponent - kMaxShrinking)) {
    if (const std::optional<ScaleRange> range = range_at(fused, true)) return range;
  }
  return range_at(exponent, false);
}

}  // namespace sievemm::gpu
