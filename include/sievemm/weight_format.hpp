// How quantised weights are stored: W[i, j] = scale · (code − zero point). See docs/reference/quantisation.md.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sievemm {

enum class WeightFormat : std::uint8_t {
  int4,
  int8,
  e4m3,
  mxfp4,  ///< e2m1 codes, with a scale in e8m0 for each 32
  nvfp4,  ///< e2m1 codes, with a scale in e4m3 for each 16, and one in f32 for the matrix
};

/// The spelling of `--weight-format` and of JSON reports.
std::string_view name(WeightFormat format);
WeightFormat parse_weight_format(std::string_view text);

/// The rectangle of weights that share a scale. Those at the matrix's edges may be cut short.
struct Group {
  static constexpr std::int64_t kAll = 0;

  std::int64_t rows = 1;
  std::int64_t columns = kAll;

  static constexpr Group of(std::int64_t columns) { return {1, columns}; }
  static constexpr Group row() { return {1, kAll}; }
  static constexpr Group matrix() { return {kAll, kAll}; }
  static constexpr Group block() { return {128, 128}; }

  friend constexpr bool operator==(Group, Group) = default;
};

/// "128", "row", "matrix" or "block"; any other as "64x64".
std::string name(Group group);
/// The inverse, for the first four.
Group parse_group(std::string_view text);

}  // namespace sievemm
