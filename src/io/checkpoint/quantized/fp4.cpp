// NVFP4 and MXFP4. All their spellings store the codes as a QuantizedForm does.
#include "io/checkpoint/quantized/layer_parts.hpp"

namespace sievemm::io {
namespace {

Shape shape_of_pairs(const LayerParts& layer, const char* part) {
  const Shape bytes = layer.shape_of(part, DType::u8, 2);
  return {bytes[0], 2 * bytes[1]};
}

Shape packed_fp4_shape(const LayerParts& layer) { return shape_of_pairs(layer, "weight_packed"); }
Shape modelopt_shape(const LayerParts& layer) { return shape_of_pairs(layer, "weight"); }

QuantizedForm nvfp4_from(const LayerParts& layer, const Shape& shape, const char* codes, const char* matrix_scale) {
  return {.format = WeightFormat::nvfp4,
          .group = layer.scheme.group,
          .values = layer.read(codes),
          .scales = layer.read("weight_scale", DType::e4m3, layer.groups_of(shape)),
          .matrix_scales = layer.read(matrix_scale, DType::f32, {1})};
}

QuantizedForm nvfp4_form(const LayerParts& layer, const Shape& shape) {
  QuantizedForm form = nvfp4_from(layer, shape, "weight_packed", "weight_global_scale");
  form.divides = true;
  return form;
}

QuantizedForm modelopt_form(const LayerParts& layer, const Shape& shape) {
  return nvfp4_from(layer, shape, "weight", "weight_scale_2");
}

/// A float there could be the scale or its exponent, so it is refused.
ConstTensor exponents(const LayerParts& layer, const char* part, const Shape& shape) {
  const DType dtype = layer.read(part).dtype == DType::e8m0 ? DType::e8m0 : DType::u8;
  return viewed_as(layer.read(part, dtype, shape), DType::e8m0, shape);
}

QuantizedForm mxfp4_form(const LayerParts& layer, const Shape& shape) {
  return {.format = WeightFormat::mxfp4,
          .group = layer.scheme.group,
          .values = layer.read("weight_packed"),
          .scales = exponents(layer, "weight_scale", layer.groups_of(shape))};
}

constexpr std::int64_t kMxGroup = 32;

Shape gpt_oss_shape(const LayerParts& layer) {
  const Shape blocks = layer.shape_of("blocks", DType::u8, 4);
  return {blocks[0], blocks[1], blocks[2] * kMxGroup};
}

QuantizedForm gpt_oss_form(const LayerParts& layer, const Shape& shape) {
  const std::int64_t rows = shape[0] * shape[1];
  const std::int64_t groups = shape[2] / kMxGroup;
  const ConstTensor blocks = layer.read("blocks", DType::u8, {shape[0], shape[1], groups, kMxGroup / 2});
  return {.format = WeightFormat::mxfp4,
          .group = layer.scheme.group,
          .values = viewed_as(blocks, DType::u8, {rows, shape[2] / 2}),
          .scales = viewed_as(exponents(layer, "scales", {shape[0], shape[1], groups}), DType::e8m0, {rows, groups}),
          .batch = shape[0]};
}

}  // namespace

LayerReader nvfp4_reader() {
  return {{"weight_packed", "weight_scale", "weight_global_scale"}, packed_fp4_shape, nvfp4_form};
}

LayerReader modelopt_nvfp4_reader() {
  return {{"weight", "weight_scale", "weight_scale_2"}, modelopt_shape, modelopt_form};
}

LayerReader mxfp4_reader() { return {{"weight_packed", "weight_scale"}, packed_fp4_shape, mxfp4_form}; }

LayerReader gpt_oss_reader() { return {{"blocks", "scales"}, gpt_oss_shape, gpt_oss_form}; }

}  // namespace sievemm::io
