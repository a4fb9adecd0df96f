// compressed-tensors' pack-quantized. Codes run along a row's words, and zero points down a column's.
#include "core/arithmetic.hpp"
#include "io/checkpoint/quantized/layer_parts.hpp"

namespace sievemm::io {
namespace {

Shape stated_shape(const LayerParts& layer) {
  // Some writers have cast it along with the weights.
  const ConstTensor stored = layer.read("weight_shape", layer.read("weight_shape").dtype, {2});
  const Tensor sizes = convert(stored, DType::s64);
  const Shape shape(sizes.as<std::int64_t>(), sizes.as<std::int64_t>() + 2);
  if (element_count(shape) == 0) refuse("'{}weight_shape' is {}, which is empty.", layer.prefix, to_string(shape));
  layer.read("weight_packed", DType::s32, {shape[0], ceil_div(shape[1], layer.codes_in_a_word())});
  return shape;
}

ConstTensor packed_zero_points(const LayerParts& layer, const Shape& groups) {
  // Up to version 0.9.3, and still for a whole tensor, they are signed bytes.
  if (layer.read("weight_zero_point").dtype == DType::s8) return layer.read("weight_zero_point", DType::s8, groups);
  const Shape words = {ceil_div(groups[0], layer.codes_in_a_word()), groups[1]};
  return zero_points_from_words(transposed_copy(layer.read("weight_zero_point", DType::s32, words)), layer.scheme.bits,
                                groups[0]);
}

QuantizedForm packed_integer_form(const LayerParts& layer, const Shape& shape) {
  const Shape groups = layer.groups_of(shape);
  const Shape words = {shape[0], ceil_div(shape[1], layer.codes_in_a_word())};
  QuantizedForm form = {
      .format = layer.integer_format(),
      .group = layer.scheme.group,
      .values = codes_from_words(layer.read("weight_packed", DType::s32, words), layer.scheme.bits, shape[1]),
      .scales = layer.scales("weight_scale", groups),
      .group_index = layer.group_index("weight_g_idx", shape[1])};
  if (layer.has("weight_zero_point") || layer.scheme.has_zero_points == true) {
    form.zero_points = needed_zero_points(layer, "weight_zero_point", packed_zero_points(layer, groups));
  }
  return form;
}

}  // namespace

LayerReader packed_integer_reader() {
  return {{"weight_packed", "weight_scale", "weight_shape", "weight_zero_point", "weight_g_idx"},
          stated_shape,
          packed_integer_form};
}

}  // namespace sievemm::io
