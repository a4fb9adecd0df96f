// compressed-tensors' marlin-24: the two kept codes of each four, in the order of Sparse-Marlin's registers.
//
// A row of `weight_packed` and of `meta` covers 32 columns of W. Within it each panel of 64 rows lies together.
#include <array>

#include "core/allocation.hpp"
#include "core/parallel.hpp"
#include "io/checkpoint/methods.hpp"
#include "io/checkpoint/quantized/layer_parts.hpp"
#include "sparsity/elements.hpp"

namespace sievemm::io {
namespace {

constexpr int kMarlinRows = 64;
constexpr int kMarlinColumns = 32;
constexpr int kMarlinKept = kMarlinColumns / 2;

using MarlinPlaces = std::array<std::array<std::uint16_t, kMarlinKept>, kMarlinRows>;

/// Where in its panel each row's kept codes are stored. Each of a warp's lanes has 32 in a row.
constexpr MarlinPlaces marlin_places(int bits) {
  MarlinPlaces places{};
  for (int place = 0; place < kMarlinRows * kMarlinKept; ++place) {
    const int lane = place / 32;
    const int in_word = place % (32 / bits);
    const int half = 16 / bits;  // a word has its even elements first
    const int element = place % 8 - in_word + in_word % half * 2 + in_word / half;
    const int row = lane / 4 * 8 + element / 4 * 4 + place % 32 / 8;
    places[row][lane % 4 * 2 + element % 4 / 2 * 8 + element % 2] = static_cast<std::uint16_t>(place);
  }
  return places;
}

/// The positions of a row's kept codes: two bits each, lowest first. CUTLASS has them in two halves.
std::uint32_t marlin_positions(const std::uint16_t* panel, int row) {
  const int slot = row % 4 / 2 * 32 + row / 8 * 4 + row % 2 * 2;
  const int first = 2 * slot + row % 8 / 4;
  return panel[first] | std::uint32_t{panel[first + 2]} << 16;
}

/// Writes 32 columns of 64 rows, as unsigned codes. Returns false if a group's positions do not rise.
template <int kBits>
bool expand_marlin_panel(const std::uint8_t* kept, const std::uint16_t* meta, std::uint8_t* out, std::int64_t pitch) {
  using Four = Elements<4 * kBits>;
  static constexpr MarlinPlaces kPlaces = marlin_places(kBits);
  constexpr std::uint32_t kZero = 1 << (kBits - 1);
  bool is_ordered = true;
  for (int row = 0; row < kMarlinRows; ++row) {
    std::uint32_t positions = marlin_positions(meta, row);
    for (int group = 0; group < kMarlinColumns / 4; ++group, positions >>= 4) {
      const auto from_zero = [&](int which) {
        const int place = kPlaces[row][2 * group + which];
        return (kept[place * kBits / 8] >> place * kBits % 8 & (2 * kZero - 1)) ^ kZero;
      };
      const std::uint32_t first = positions & 3;
      const std::uint32_t second = positions >> 2 & 3;
      is_ordered &= first < second;
      const std::uint32_t four = (from_zero(0) << first * kBits | from_zero(1) << second * kBits);
      Four::store(out + row * pitch, group, four ^ (kBits == 4 ? 0x8888 : 0x80808080));
    }
  }
  return is_ordered;
}

Shape marlin_shape(const LayerParts& layer) {
  const Shape meta = layer.shape_of("meta", DType::s16, 2);
  if (meta[1] % (2 * std::int64_t{kMarlinRows}) != 0) {
    refuse("'{}meta' is {}, but marlin-24 has two elements for each row of W, and a multiple of {} rows. {}",
           layer.prefix, to_string(meta), kMarlinRows, kQuantizationRemedy);
  }
  return {meta[1] / 2, meta[0] * kMarlinColumns};
}

ConstTensor marlin_codes(const LayerParts& layer, const Shape& shape) {
  const std::int64_t bits = layer.scheme.bits;
  const std::int64_t steps = shape[1] / kMarlinColumns;
  const ConstTensor kept =
      layer.read("weight_packed", DType::s32, {steps, kMarlinKept * shape[0] / layer.codes_in_a_word()});
  const ConstTensor meta = layer.read("meta");
  const Tensor codes = uninitialized(DType::u8, {shape[0], shape[1] * bits / 8});
  const auto expand = bits == 4 ? expand_marlin_panel<4> : expand_marlin_panel<8>;
  bool is_ordered = true;
#pragma omp parallel for reduction(&& : is_ordered) num_threads(team_if(codes.size() > kParallelWork))
  for (std::int64_t top = 0; top < shape[0]; top += kMarlinRows) {
    for (std::int64_t step = 0; step < steps && is_ordered; ++step) {
      const std::int64_t rows_before = step * shape[0] + top;
      is_ordered = expand(
          kept.as<std::uint8_t>() + rows_before * kMarlinKept * bits / 8, meta.as<std::uint16_t>() + 2 * rows_before,
          codes.as<std::uint8_t>() + top * codes.shape[1] + step * kMarlinColumns * bits / 8, codes.shape[1]);
    }
  }
  if (!is_ordered) {
    refuse("'{}meta' has a group whose two positions do not rise. The file is damaged: download it again.",
           layer.prefix);
  }
  return codes_from_words(codes, bits, shape[1]);
}

/// Those of groups are shuffled, unless one group spans half of W's columns or more.
ConstTensor marlin_scales(const LayerParts& layer, const Shape& shape) {
  const ConstTensor stored = layer.read("scale_packed", DType::f16, {layer.groups_of(shape)[1], shape[0]});
  const std::int64_t width = layer.scheme.group.columns;
  if (width == Group::kAll || width >= shape[1] / 2) return transposed_copy(stored);
  const Tensor scales = uninitialized(DType::f16, stored.shape);
  for (std::int64_t i = 0, count = stored.size(); i < count; ++i) {
    scales.as<std::uint16_t>()[i - i % 8 + i % 8 / 2 + i % 2 * 4] = stored.as<std::uint16_t>()[i];
  }
  return transposed_copy(scales);
}

QuantizedForm marlin_form(const LayerParts& layer, const Shape& shape) {
  if (layer.scheme.has_zero_points == true || layer.scheme.has_group_index) {
    refuse("Its config has zero points or an actorder of groups, and marlin-24 stores neither. {}",
           kQuantizationRemedy);
  }
  return {.format = layer.integer_format(),
          .group = layer.scheme.group,
          .values = marlin_codes(layer, shape),
          .scales = marlin_scales(layer, shape)};
}

}  // namespace

LayerReader marlin_24_reader() { return {{"weight_packed", "scale_packed", "meta"}, marlin_shape, marlin_form}; }

}  // namespace sievemm::io
