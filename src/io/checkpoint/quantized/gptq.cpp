// GPTQ. Every part is transposed. Codes run down a column's words, and zero points along a row's.
#include <algorithm>
#include <span>

#include "core/arithmetic.hpp"
#include "io/checkpoint/quantized/layer_parts.hpp"

namespace sievemm::io {
namespace {

Shape gptq_shape(const LayerParts& layer) {
  const Shape words = layer.shape_of("qweight", DType::s32, 2);
  const std::int64_t indexed = layer.has("g_idx") ? layer.read("g_idx").size() : 0;
  const bool ends_early = ceil_div(indexed, layer.codes_in_a_word()) == words[0];
  return {words[1], ends_early ? indexed : words[0] * layer.codes_in_a_word()};
}

/// The format gptq stores z - 1, which has no room for z = 0. GPTQModel subtracts from the whole word, so adding to the
/// whole word undoes it. AutoGPTQ sets every later bit of the word, and what those held is lost.
ConstTensor plus_one(const LayerParts& layer, const ConstTensor& stored) {
  const std::uint32_t ones = layer.scheme.bits == 4 ? 0x11111111 : 0x01010101;
  const std::uint32_t last_two = ~std::uint32_t{0} << (32 - 2 * layer.scheme.bits);
  const Tensor result = convert(stored, stored.dtype);
  const std::span words(result.as<std::uint32_t>(), result.size());
  const auto lost = std::ranges::find_if(words, [&](std::uint32_t word) { return word >= last_two; });
  if (lost != words.end() && layer.scheme.zeros_less_one != ZerosLessOne::gptqmodel) {
    refuse(
        "'{}qzeros' has a zero point of 0 in group {}, which the format gptq can't store. AutoGPTQ has overwritten "
        "those of the next rows. Quantise the model again, with sym=True or as gptq_v2.",
        layer.prefix, (lost - words.begin()) / stored.shape[1]);
  }
  for (std::uint32_t& word : words) word += ones;
  return result;
}

QuantizedForm gptq_form(const LayerParts& layer, const Shape& shape) {
  const std::int64_t bits = layer.scheme.bits;
  const std::int64_t groups = layer.groups_of(shape)[1];
  QuantizedForm form = {.format = layer.integer_format(),
                        .group = layer.scheme.group,
                        .values = codes_from_words(transposed_copy(layer.read("qweight")), bits, shape[1]),
                        .scales = transposed_copy(layer.scales("scales", {groups, shape[0]})),
                        .group_index = layer.group_index("g_idx", shape[1])};
  ConstTensor words = layer.read("qzeros", DType::s32, {groups, ceil_div(shape[0], layer.codes_in_a_word())});
  if (layer.scheme.zeros_less_one != ZerosLessOne::nobody) words = plus_one(layer, words);
  form.zero_points = needed_zero_points(layer, "qzeros", zero_points_from_words(words, bits, shape[0]));
  return form;
}

}  // namespace

LayerReader gptq_reader() { return {{"qweight", "qzeros", "scales", "g_idx"}, gptq_shape, gptq_form}; }

}  // namespace sievemm::io
