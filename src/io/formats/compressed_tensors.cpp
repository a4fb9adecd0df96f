#include "io/formats/compressed_tensors.hpp"

#include <algorithm>
#include <set>

#include "core/arithmetic.hpp"
#include "io/formats/packed.hpp"

namespace sievemm::io {
namespace {

constexpr std::string_view kShardRemedy = "Check that no shard is missing, or save the model again.";

/// One of the tensors that a weight is stored in. The file may lack it.
struct Part {
  std::string name;
  std::function<StoredTensor()> make;

  ConstTensor read() const {
    if (!make) refuse("It is in a bitmask format of compressed-tensors, and '{}' is missing. {}", name, kShardRemedy);
    return dense(make());
  }
};

struct Parts {
  Part whole, shape, bitmask, values, row_offsets;
};

Part take_part(Contents& contents, const std::string& part_name) {
  const auto entry = contents.tensors.extract(part_name);
  return {part_name, entry ? entry.mapped() : nullptr};
}

ConstTensor reshaped(const ConstTensor& tensor, const Shape& shape) {
  return ConstTensor({tensor.data, tensor.dtype, shape}, tensor.owner);
}

Shape read_shape(const Part& part) {
  const ConstTensor sizes = part.read();
  if (sizes.dtype != DType::s64 || sizes.size() < 1 || std::cmp_greater(sizes.size(), kMaxRank)) {
    refuse("'{}' must hold the sizes of a tensor of compressed-tensors as I64, and is {} {}. {}", part.name,
           to_string(sizes.shape), name(sizes.dtype), kShardRemedy);
  }
  Shape shape(sizes.as<std::int64_t>(), sizes.as<std::int64_t>() + sizes.size());
  element_count(shape);
  return shape;
}

ConstTensor offsets_from(const ConstTensor& bitmask) {
  const std::string_view bytes = bytes_of(bitmask);
  const std::int64_t row_bytes = bitmask.shape[1];
  const Tensor offsets = zeros(DType::s64, {bitmask.shape[0]});
  auto* starts = offsets.as<std::int64_t>();
  for (std::int64_t row = 1; row < bitmask.shape[0]; ++row) {
    starts[row] = starts[row - 1] + count_set_bits(bytes.substr((row - 1) * row_bytes, row_bytes));
  }
  return offsets;
}

StoredTensor read_weight(const Parts& parts) {
  if (parts.whole.make && element_count(shape_of(parts.whole.make())) != 0) {
    refuse("It is stored both whole and as '{}'. Save only one of the two.", parts.values.name);
  }
  const Shape shape = read_shape(parts.shape);
  const ConstTensor bitmask = parts.bitmask.read();
  Shape expected = shape;
  expected.back() = ceil_div(shape.back(), 8);
  if (bitmask.dtype != DType::u8 || bitmask.shape != expected || bitmask.size() == 0) {
    refuse("'{}' is {} {}, but the bitmask of a {} tensor is {} u8, and not empty. {}", parts.bitmask.name,
           to_string(bitmask.shape), name(bitmask.dtype), to_string(shape), to_string(expected), kShardRemedy);
  }
  const std::int64_t rows = bitmask.size() / expected.back();
  const ConstTensor mask = reshaped(bitmask, {rows, expected.back()});
  const ConstTensor values = parts.values.read();
  // The 2:4 format has no offsets. Norms and filters may be compressed too, and their offsets mean nothing.
  const ConstTensor offsets =
      parts.row_offsets.make && shape.size() == 2 ? parts.row_offsets.read() : offsets_from(mask);
  Matrix matrix(rows, shape.back(), BitmaskForm{mask, offsets, reshaped(values, {values.size()})});
  if (shape.size() == 2) return matrix;
  return reshaped(to_dense(matrix), shape);
}

/// Any two of the parts give a weight away, so that the lack of a third is reported.
std::set<std::string> find_stems(const Contents& contents) {
  using Pair = std::pair<std::string_view, std::string_view>;
  std::set<std::string> stems;
  for (const auto& [first, second] : {Pair{".bitmask", ".compressed"}, Pair{".bitmask", ".shape"},
                                      Pair{".compressed", ".shape"}, Pair{".columns", ".compressed"}}) {
    for (std::string& stem : stems_with(contents, first, second)) stems.insert(std::move(stem));
  }
  return stems;
}

}  // namespace

void join_compressed_weights(Contents& contents, bool in_packed_file) {
  const std::set<std::string> stems = find_stems(contents);
  const bool whole_names = std::ranges::any_of(stems, [](const std::string& stem) { return stem.ends_with(kWeight); });
  for (const std::string& stem : stems) {
    const bool has_columns = contents.tensors.erase(stem + ".columns") > 0;
    const bool is_ours = in_packed_file || has_columns;
    const std::string tensor_name = whole_names || is_ours ? stem : stem + std::string(kWeight);
    const auto take = [&](const char* suffix) { return take_part(contents, stem + suffix); };
    const Parts parts = {take_part(contents, tensor_name), take(".shape"), take(".bitmask"), take(".compressed"),
                         take(".row_offsets")};
    contents.tensors[tensor_name] = [parts, is_ours] {
      if (is_ours) refuse("It is a packed matrix whose file lost its metadata. Pack it again.");
      return read_weight(parts);
    };
  }
}

}  // namespace sievemm::io
