#include "io/checkpoint/quantized/layer_parts.hpp"

#include <algorithm>
#include <span>

#include "core/allocation.hpp"
#include "core/parallel.hpp"
#include "io/checkpoint/methods.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::io {
namespace {

constexpr std::string_view kLayerRemedy = "Check that the config belongs to these files, or quantise the model again.";

Shape without_ones(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

StoredTensor LayerParts::stored(const char* part) const {
  if (!has(part)) refuse("It is quantised, but '{}{}' is missing. Check that no shard is.", prefix, part);
  StoredTensor tensor = parts.at(part)();
  const auto* matrix = std::get_if<Matrix>(&tensor);
  if (matrix == nullptr || form_kind(*matrix) == FormKind::dense || std::string_view(part) == "weight") return tensor;
  refuse("'{}{}' is in a sparse form, which only 8-bit codes may be. {}", prefix, part, kLayerRemedy);
}

ConstTensor LayerParts::read(const char* part) const { return dense(stored(part)); }

ConstTensor LayerParts::read(const char* part, DType dtype, const Shape& shape) const {
  const ConstTensor tensor = read(part);
  if (tensor.dtype == dtype && without_ones(tensor.shape) == without_ones(shape))
    return viewed_as(tensor, dtype, shape);
  refuse("'{}{}' is {} {}, but by the config and the other parts it must be {} {}. {}", prefix, part,
         name(tensor.dtype), to_string(tensor.shape), name(dtype), to_string(shape), kLayerRemedy);
}

Shape LayerParts::shape_of(const char* part, DType dtype, std::size_t rank) const {
  const StoredTensor tensor = stored(part);
  Shape shape = sievemm::shape_of(tensor);
  if (dtype_of(tensor) == dtype && shape.size() == rank && element_count(shape) > 0) return shape;
  refuse("'{}{}' is {} {}, but it must be {}, with {} dimensions and not empty. {}", prefix, part,
         name(dtype_of(tensor)), to_string(shape), name(dtype), rank, kLayerRemedy);
}

ConstTensor LayerParts::scales(const char* part, const Shape& shape) const {
  const DType dtype = read(part).dtype;
  return read(part, element_format(dtype).is_float() || dtype == DType::e8m0 ? dtype : DType::f32, shape);
}

std::optional<ConstTensor> LayerParts::group_index(const char* part, std::int64_t columns) const {
  if (!has(part) && !scheme.has_group_index) return std::nullopt;
  if (!has(part) && scheme.group.columns == Group::kAll) return std::nullopt;
  const ConstTensor index = read(part, DType::s32, {1, columns});
  const std::span groups(index.as<std::int32_t>(), columns);
  // compressed-tensors starts an index out as -1.
  if (std::ranges::count(groups, -1) == columns) return std::nullopt;
  const std::int64_t count = group_count(columns, scheme.group.columns);
  bool is_in_order = true;
  for (std::int64_t column = 0; column < columns; ++column) {
    if (groups[column] < 0 || groups[column] >= count) {
      refuse("'{}{}' puts column {} in group {}, but the groups run from 0 to {}. {}", prefix, part, column,
             groups[column], count - 1, kLayerRemedy);
    }
    is_in_order = is_in_order && (count == 1 || groups[column] == column / scheme.group.columns);
  }
  return is_in_order ? std::nullopt : std::optional(index);
}

WeightFormat LayerParts::integer_format() const {
  if (scheme.bits == 4 || scheme.bits == 8) return scheme.bits == 4 ? WeightFormat::int4 : WeightFormat::int8;
  refuse("Its codes have {} bits, and sievemm reads 4 and 8. {}", scheme.bits, kQuantizationRemedy);
}

std::int64_t LayerParts::codes_in_a_word() const { return 32 / description_of(integer_format()).bits; }

Shape LayerParts::groups_of(const Shape& matrix) const {
  return {group_count(matrix[0], scheme.group.rows), group_count(matrix[1], scheme.group.columns)};
}

ConstTensor viewed_as(const ConstTensor& tensor, DType dtype, const Shape& shape) {
  return ConstTensor({tensor.data, dtype, shape}, tensor.owner);
}

ConstTensor transposed_copy(const ConstTensor& matrix) { return convert(matrix.transposed(), matrix.dtype); }

ConstTensor codes_from_words(const ConstTensor& words, std::int64_t bits, std::int64_t columns) {
  const std::int64_t rows = words.shape[0];
  const std::int64_t pitch = byte_size(words.dtype, words.shape[1]);
  if (bits == 4) {  // a QuantizedForm has these plus 8, too
    return contiguous(ConstTensor({words.data, DType::u8, {rows, ceil_div(columns, 2)}, {pitch, 1}}, words.owner));
  }
  const Tensor codes = uninitialized(DType::s8, {rows, columns});
#pragma omp parallel for num_threads(team_if(codes.size() > kParallelWork))
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto* from = words.as<std::uint8_t>() + row * pitch;
    std::transform(from, from + columns, codes.as<std::uint8_t>() + row * columns,
                   [](int code) { return code ^ 0x80; });
  }
  return codes;
}

ConstTensor zero_points_from_words(const ConstTensor& words, std::int64_t bits, std::int64_t rows) {
  const Tensor across = uninitialized(DType::s8, {words.shape[0], rows});
#pragma omp parallel for num_threads(team_if(across.size() > kParallelWork))
  for (std::int64_t group = 0; group < words.shape[0]; ++group) {
    const auto* from = words.as<std::uint8_t>() + group * byte_size(words.dtype, words.shape[1]);
    auto* to = across.as<std::int8_t>() + group * rows;
    for (std::int64_t row = 0; row < rows; ++row) {
      to[row] = static_cast<std::int8_t>(bits == 8 ? from[row] - 128 : (from[row / 2] >> row % 2 * 4 & 15) - 8);
    }
  }
  return transposed_copy(across);
}

std::optional<ConstTensor> needed_zero_points(const LayerParts& layer, const char* part,
                                              const ConstTensor& zero_points) {
  const std::span all(zero_points.as<std::int8_t>(), zero_points.size());
  const auto first = std::ranges::find_if(all, [](int zero) { return zero != 0; });
  if (first == all.end()) return std::nullopt;
  if (layer.scheme.has_zero_points.value_or(true)) return zero_points;
  const int middle = 1 << (description_of(layer.integer_format()).bits - 1);
  refuse(
      "The config says that it is symmetric, so each zero point is {}, but '{}{}' gives {} for row {}. Correct the "
      "config: `sym` or `symmetric`, or for GPTQ the checkpoint_format, since gptq stores 1 less than gptq_v2.",
      middle, layer.prefix, part, *first + middle, (first - all.begin()) / zero_points.shape[1]);
}

}  // namespace sievemm::io
