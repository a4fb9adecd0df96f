// From a quantised matrix to what a kernel must know of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cuda/device/quantization.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm::gpu {

/// For weights without an index of groups, whose scales X's type can hold.
kernels::Quantization quantization_of(WeightFormat format, Group group, DType scales, bool has_zero_points);

/// For what quantize() makes of weights of this type. Code::none without options.
kernels::Quantization quantization_of(const std::optional<QuantizeOptions>& options, DType dtype);

/// The inverse of the first: the simplest weights that take such kernels.
QuantizeOptions options_of(const kernels::Quantization& how);

/// The same weights, with their scales left in a table.
kernels::Quantization with_table(kernels::Quantization how, kernels::Scales scales);

/// Such as "int4 in groups of 128, with f16 scales and zero points".
std::string describe(const kernels::Quantization& how);

/// How a matrix's columns lie in its tiles.
struct Arrangement {
  kernels::Quantization how;
  std::vector<std::uint32_t> order;   ///< as in kernels::ScaleTable; empty if it is the matrix's own
  std::vector<std::uint32_t> groups;  ///< likewise, but always there
};

/// Sorting the columns by their groups takes a copy of X for each product, and breaks the pattern of 2:4.
Arrangement arrange(const Matrix& quantized, bool may_sort);

}  // namespace sievemm::gpu
