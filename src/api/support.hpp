// Which types, layouts and precisions each device multiplies, and what to say about the rest.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <optional>
#include "sievemm/pattern.hpp"
#include "sievemm/quantize.hpp"
#include "sievemm/weight.hpp"

namespace sievemm {

/// "f16, bf16 or f32".
std::string one_of(std::span<const DType> types);

/// The types that X can have with such weights, the usual one first.
std::span<const DType> x_types(DType weights);

/// The types that W and X are multiplied in: the narrowest that holds every value of both, but e4m3 and e5m2 stay
/// mixed. f16 and bf16 each hold every type of 8 bits or fewer.
std::pair<DType, DType> common_types(DType w, DType x);

/// The same for a matrix that is taken as `w_dtype`. A quantised one goes with X's type.
std::pair<DType, DType> common_types(const Matrix& w, DType w_dtype, DType x);

/// What Layout::two_of_four asks of a matrix.
constexpr Pattern pattern_for(Precision precision) {
  return precision == Precision::tf32 ? Pattern::one_of_two : Pattern::two_of_four;
}

/// The matrices are at least one.
inline Device device_for(std::span<const Matrix> matrices, const WeightOptions& options) {
  return options.device.value_or(matrices[0].device());
}

/// The layouts that a named tile shape may be for, the likeliest first. For what why_unsupported() allows.
std::vector<Layout> layouts_to_try(Device device, DType dtype, Layout layout, Precision precision);

/// As the public one, for weights that may be quantised. `dtype` is then X's.
std::string why_unsupported(Device device, DType dtype, Layout layout, Precision precision,
                            const std::optional<QuantizeOptions>& quantization);

/// Why a Weight refuses these matrices whatever their elements are, with a remedy. Empty if it doesn't. A `dtype`
/// stands in for their own.
std::string why_unfit(std::span<const Matrix> matrices, const WeightOptions& options, std::optional<DType> dtype = {});

/// Where a matrix breaks the pattern of Layout::two_of_four, with a remedy. Empty if none does.
std::string why_not_in_pattern(std::span<const Matrix> matrices, const WeightOptions& options);

/// Empty if sums of so many products fit their accumulators.
std::string why_too_long(DType dtype, std::int64_t columns);

}  // namespace sievemm
