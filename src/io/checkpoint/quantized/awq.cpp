// AWQ's gemm. Every part is transposed. From its lowest nibble, a word has rows 0, 2, 4, 6, 1, 3, 5 and 7.
#include <algorithm>

#include "core/allocation.hpp"
#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "io/checkpoint/quantized/layer_parts.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/quantized/formats.hpp"

namespace sievemm::io {
namespace {

constexpr std::int64_t kRowsInWord = 8;

/// A byte for each of the word's rows, in their order.
std::uint64_t rows_as_bytes(std::uint32_t word) {
  const auto every_other_byte = [](std::uint64_t nibbles) {
    nibbles = (nibbles | nibbles << 24) & 0x000000ff'000000ff;
    return (nibbles | nibbles << 12) & 0x000f000f'000f000f;
  };
  return every_other_byte(word & 0xffff) | every_other_byte(word >> 16) << 8;
}

/// u8 [rows, lines / `together`]. Two lines that are taken together share a byte, as two columns of codes do.
ConstTensor bytes_by_row(const ConstTensor& words, std::int64_t together) {
  const std::int64_t lines = words.shape[0];
  const std::int64_t width = words.shape[1];
  const Tensor bytes = uninitialized(DType::u8, {ceil_div(lines, together), width * kRowsInWord});
#pragma omp parallel for num_threads(team_if(bytes.size() > kParallelWork))
  for (std::int64_t line = 0; line < lines; line += together) {
    const auto* low = words.as<std::uint32_t>() + line * width;
    auto* to = bytes.as<std::uint64_t>() + line / together * width;
    for (std::int64_t i = 0; i < width; ++i) to[i] = rows_as_bytes(low[i]);
    if (together == 1 || line + 1 == lines) continue;
    for (std::int64_t i = 0; i < width; ++i) to[i] |= rows_as_bytes(low[width + i]) << 4;
  }
  return transposed_copy(bytes);
}

Shape awq_shape(const LayerParts& layer) {
  const Shape words = layer.shape_of("qweight", DType::s32, 2);
  return {words[1] * kRowsInWord, words[0]};
}

QuantizedForm awq_form(const LayerParts& layer, const Shape& shape) {
  const std::int64_t groups = layer.groups_of(shape)[1];
  const ConstTensor stored = bytes_by_row(layer.read("qzeros", DType::s32, {groups, shape[0] / kRowsInWord}), 1);
  const Tensor zero_points = uninitialized(DType::s8, stored.shape);
  std::transform(stored.as<std::int8_t>(), stored.as<std::int8_t>() + stored.size(), zero_points.as<std::int8_t>(),
                 [](int zero) { return zero - kInt4Offset; });
  return {.format = WeightFormat::int4,
          .group = layer.scheme.group,
          .values = bytes_by_row(layer.read("qweight"), 2),
          .scales = transposed_copy(layer.scales("scales", {groups, shape[0]})),
          .zero_points = needed_zero_points(layer, "qzeros", zero_points)};
}

}  // namespace

LayerReader awq_reader() { return {{"qweight", "qzeros", "scales"}, awq_shape, awq_form}; }

}  // namespace sievemm::io
