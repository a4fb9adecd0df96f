// One code in each element of `weight`: fp8 in blocks, and compressed-tensors' other formats of 8 bits.
#include "io/checkpoint/methods.hpp"
#include "io/checkpoint/quantized/layer_parts.hpp"
#include "sievemm/statistics.hpp"

namespace sievemm::io {
namespace {

DType element_type(const LayerParts& layer) {
  return layer.scheme.storage == Storage::floats || layer.scheme.storage == Storage::fp8 ? DType::e4m3 : DType::s8;
}

Shape shape_of_elements(const LayerParts& layer) { return layer.shape_of("weight", element_type(layer), 2); }

QuantizedForm element_form(const LayerParts& layer, const Shape& shape) {
  const bool are_integers = element_type(layer) == DType::s8;
  QuantizedForm form = {.format = are_integers ? WeightFormat::int8 : WeightFormat::e4m3,
                        .group = layer.scheme.group,
                        .values = layer.read("weight"),
                        .scales = layer.scales("weight_scale", layer.groups_of(shape)),
                        .group_index = layer.group_index("weight_g_idx", shape[1])};
  if (!layer.has("weight_zero_point") && layer.scheme.has_zero_points != true) return form;
  if (are_integers) {
    const ConstTensor zero_points = layer.read("weight_zero_point", DType::s8, form.scales.shape);
    form.zero_points = needed_zero_points(layer, "weight_zero_point", zero_points);
  } else if (tensor_statistics(layer.read("weight_zero_point")).nonzeros > 0) {
    refuse("'{}weight_zero_point' is not 0, and only integers have zero points. {}", layer.prefix, kQuantizationRemedy);
  }
  return form;
}

/// Despite its name, weight_scale_inv multiplies too.
QuantizedForm fp8_form(const LayerParts& layer, const Shape& shape) {
  if (layer.has("weight_scale") && layer.has("weight_scale_inv")) {
    refuse("It has both '{0}weight_scale' and '{0}weight_scale_inv'. Save only one of the two.", layer.prefix);
  }
  const char* part = layer.has("weight_scale") ? "weight_scale" : "weight_scale_inv";
  const bool has_one_scale = layer.scheme.group == Group::row() && layer.read(part).size() == 1;
  return {.format = WeightFormat::e4m3,
          .group = has_one_scale ? Group::matrix() : layer.scheme.group,
          .values = layer.read("weight"),
          .scales = layer.scales(part, has_one_scale ? Shape{1, 1} : layer.groups_of(shape))};
}

}  // namespace

LayerReader element_reader() {
  return {{"weight", "weight_scale", "weight_zero_point", "weight_g_idx"}, shape_of_elements, element_form};
}

LayerReader fp8_reader() { return {{"weight", "weight_scale_inv", "weight_scale"}, shape_of_elements, fp8_form}; }

}  // namespace sievemm::io
