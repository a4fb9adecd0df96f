#include "cuda/plan/quantization.hpp"

#include <algorithm>
#include <numeric>

#include "cuda/plan/types.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::gpu {
namespace {

using kernels::Code;
using kernels::Quantization;
using kernels::Scales;

Code code_of(const FormatDescription& format) {
  if (format.is_integer()) return format.bits == 4 ? Code::int4 : Code::int8;
  return format.bits == 4 ? Code::e2m1 : Code::e4m3;
}

/// Whether each run of so many columns is in one group. An empty group would have no tile to keep its scales in.
bool lies_in_runs(const std::vector<std::uint32_t>& groups, std::size_t run, std::int64_t group_count) {
  std::vector<bool> is_used(group_count);
  for (std::size_t column = 0; column < groups.size(); ++column) {
    if (groups[column] != groups[column / run * run]) return false;
    is_used[groups[column]] = true;
  }
  return std::ranges::count(is_used, true) == group_count;
}

}  // namespace

Quantization quantization_of(WeightFormat format, Group group, DType scales, bool has_zero_points) {
  Quantization how{
      .code = code_of(description_of(format)), .scale_type = kernel_type(scales), .has_zero_points = has_zero_points};
  if (group.columns == Group::kAll) return how;
  how.group = static_cast<int>(std::gcd(group.columns, Quantization::kTileColumns));
  if (how.group < Quantization::kMinGroup) return with_table(how, Scales::by_column);
  how.scales = Scales::in_tile;
  how.rows_share_scale = how.group == Quantization::kTileColumns && group.rows % kernels::kWarpgroupRows == 0;
  return how;
}

Quantization quantization_of(const std::optional<QuantizeOptions>& options, DType dtype) {
  if (!options) return {};
  const FormatDescription& format = description_of(options->format);
  return quantization_of(options->format, options->group.value_or(format.usual_group),
                         format.scale_dtype.value_or(dtype), options->zero_points);
}

QuantizeOptions options_of(const Quantization& how) {
  const auto* format = std::ranges::find_if(kWeightFormats, [&](const FormatDescription& one) {
    return code_of(one) == how.code && one.scale_dtype.value_or(host_type(how.scale_type)) == host_type(how.scale_type);
  });
  Group group = how.scales == Scales::of_row ? Group::row() : Group::of(std::max(how.group, 1));
  if (how.rows_share_scale) group = Group::block();
  return {static_cast<WeightFormat>(format - kWeightFormats.data()), group, how.has_zero_points};
}

Quantization with_table(Quantization how, Scales scales) {
  how.scales = scales;
  how.group = 0;
  how.rows_share_scale = false;
  return how;
}

std::string describe(const Quantization& how) {
  std::string groups = how.rows_share_scale ? "in blocks" : fmt::format("in groups of {}", how.group);
  if (how.scales != Scales::in_tile) groups = how.scales == Scales::of_row ? "by row" : "in any groups";
  return fmt::format("{} {}, with {} scales{}", name(options_of(how).format), groups, name(host_type(how.scale_type)),
                     how.has_zero_points ? " and zero points" : "");
}

Arrangement arrange(const Matrix& quantized, bool may_sort) {
  const QuantizedParts parts(quantized);
  const QuantizedForm& form = parts.form();
  const Quantization how = quantization_of(form.format, form.group, form.scales.dtype, form.zero_points.has_value());
  std::vector<std::uint32_t> groups(quantized.rows() > 0 ? quantized.columns() : 0);
  for (std::int64_t column = 0; column < std::ssize(groups); ++column) groups[column] = parts.group_of(0, column);
  if (how.scales != Scales::in_tile || groups.empty() || lies_in_runs(groups, how.group, parts.groups_across())) {
    return {how, {}, groups};
  }
  Arrangement sorted{how, std::vector<std::uint32_t>(groups.size()), groups};
  std::iota(sorted.order.begin(), sorted.order.end(), 0);
  std::ranges::stable_sort(sorted.order, {}, [&](std::uint32_t column) { return groups[column]; });
  std::ranges::sort(sorted.groups);
  if (may_sort && lies_in_runs(sorted.groups, how.group, parts.groups_across())) return sorted;
  return {with_table(how, Scales::by_column), {}, groups};
}

}  // namespace sievemm::gpu
