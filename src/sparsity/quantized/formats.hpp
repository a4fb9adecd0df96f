// The table of weight formats. It is all that quantising, files and the verifier know of one.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "sievemm/dtype.hpp"
#include "sievemm/weight_format.hpp"

namespace sievemm {

struct FormatDescription {
  std::string_view name;
  int bits;
  std::optional<DType> float_codes;  ///< empty for integers
  Group usual_group;
  /// Set where the format fixes its scales' type, and with it their group.
  std::optional<DType> scale_dtype = {};
  bool has_matrix_scale = false;

  constexpr bool is_integer() const { return !float_codes; }
  constexpr DType stored_dtype() const { return bits == 4 ? DType::u8 : float_codes.value_or(DType::s8); }
};

/// In the order of WeightFormat.
inline constexpr std::array kWeightFormats = std::to_array<FormatDescription>({
    {"int4", 4, {}, Group::of(128)},
    {"int8", 8, {}, Group::row()},
    {"e4m3", 8, DType::e4m3, Group::row()},
    {"mxfp4", 4, DType::e2m1, Group::of(32), DType::e8m0},
    {"nvfp4", 4, DType::e2m1, Group::of(16), DType::e4m3, true},
});

/// What an int4 is stored plus.
inline constexpr int kInt4Offset = 8;
inline constexpr int kE8m0Bias = 127;

const FormatDescription& description_of(WeightFormat format);

/// The number that each stored code stands for.
const std::array<double, 256>& code_values(WeightFormat format);

/// Throws InputError for a type that scales can't have.
void require_scale_dtype(DType dtype);

/// As decode(), but for e8m0 too.
double decode_scale(DType dtype, std::uint64_t bits);

}  // namespace sievemm
