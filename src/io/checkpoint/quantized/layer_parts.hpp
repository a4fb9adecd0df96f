// What the reader of a quantised format gets, and the steps that several of them share.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "io/checkpoint/scheme.hpp"
#include "io/contents.hpp"

namespace sievemm::io {

/// The tensors that one weight is stored in. A part's name is what follows `prefix`.
struct LayerParts {
  std::string prefix;
  WeightScheme scheme;
  std::map<std::string, std::function<StoredTensor()>> parts = {};

  bool has(const char* part) const { return parts.contains(part); }
  /// Each of these refuses a part that is missing or has another type or shape, by its name.
  StoredTensor stored(const char* part) const;
  ConstTensor read(const char* part) const;
  ConstTensor read(const char* part, DType dtype, const Shape& shape) const;
  /// Of a part that has so many dimensions, none of them empty.
  Shape shape_of(const char* part, DType dtype, std::size_t rank) const;
  /// Of any float type. Where a side is 1 it may be left out.
  ConstTensor scales(const char* part, const Shape& shape) const;
  /// Empty if each column is in the group of its place.
  std::optional<ConstTensor> group_index(const char* part, std::int64_t columns) const;

  /// The scheme's int4 or int8. Refuses other widths.
  WeightFormat integer_format() const;
  std::int64_t codes_in_a_word() const;
  /// The shape of the scales of a matrix.
  Shape groups_of(const Shape& matrix) const;
};

/// The same bytes.
ConstTensor viewed_as(const ConstTensor& tensor, DType dtype, const Shape& shape);
/// Without gaps.
ConstTensor transposed_copy(const ConstTensor& matrix);

/// The codes of a QuantizedForm, from rows of words that hold unsigned ones, lowest first.
ConstTensor codes_from_words(const ConstTensor& words, std::int64_t bits, std::int64_t columns);
/// Its zero points, s8 [rows, groups], from such words [groups, words].
ConstTensor zero_points_from_words(const ConstTensor& words, std::int64_t bits, std::int64_t rows);

/// Empty if all are 0, which makes for a faster kernel. Refuses any other where the config says that there are none.
std::optional<ConstTensor> needed_zero_points(const LayerParts& layer, const char* part,
                                              const ConstTensor& zero_points);

/// One way to store quantised weights.
struct LayerReader {
  /// The names of all its parts. The first that a layer has is the largest.
  std::vector<const char*> parts;
  /// [out, in], or [experts, out, in]. It converts nothing.
  Shape (*shape)(const LayerParts& layer);
  /// All but the model's type.
  QuantizedForm (*form)(const LayerParts& layer, const Shape& shape);
};

LayerReader packed_integer_reader();
LayerReader element_reader();
LayerReader fp8_reader();
LayerReader marlin_24_reader();
LayerReader gptq_reader();
LayerReader awq_reader();
LayerReader nvfp4_reader();
LayerReader modelopt_nvfp4_reader();
LayerReader mxfp4_reader();
LayerReader gpt_oss_reader();

}  // namespace sievemm::io
