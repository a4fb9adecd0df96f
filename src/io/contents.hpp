// What the formats exchange with FileReader and FileWriter. Their errors leave out the file's name, which is added
// in one place.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/fail.hpp"
#include "sievemm/io.hpp"

namespace sievemm::io {

inline constexpr std::size_t kMaxRank = 64;  // NumPy's own limit

inline void require_rank(const Shape& shape) {
  if (shape.size() > kMaxRank) refuse("The shape has {} dimensions, past the limit of {}.", shape.size(), kMaxRank);
}

/// How many rows or elements a file may have us allocate without storing anything for them.
inline constexpr std::int64_t kMaxUnbacked = 1 << 24;

/// An empty tensor takes no bytes, so the file's length does not limit its rows. But a sparse form has an offset for
/// each.
inline void require_backed_rows(const Shape& shape) {
  if (element_count(shape) == 0 && element_count({shape.begin(), shape.end() - 1}) > kMaxUnbacked) {
    refuse("It is {}, so it is empty, and past the limit of 2^24 rows for an empty tensor. Correct its shape.",
           to_string(shape));
  }
}

/// CSR has an offset for each row, empty or not, so a short list of entries must not announce billions.
inline void require_backed_rows(std::int64_t rows, std::int64_t entries) {
  if (constexpr std::int64_t kRowsPerEntry = 16; rows > kMaxUnbacked + kRowsPerEntry * entries) {
    refuse("{} rows with {} entries are past the limit of 2^24 rows and {} more for each entry. Drop the empty rows.",
           rows, entries, kRowsPerEntry);
  }
}

struct Contents {
  /// Each function checks its tensor and returns it.
  std::map<std::string, std::function<StoredTensor()>> tensors;
  Metadata metadata;
};

/// Each S for which the tensors S + `first` and S + `second` both exist.
inline std::vector<std::string> stems_with(const Contents& contents, std::string_view first, std::string_view second) {
  std::vector<std::string> stems;
  for (const auto& [tensor_name, read] : contents.tensors) {
    if (!tensor_name.ends_with(first)) continue;
    const std::string stem = tensor_name.substr(0, tensor_name.size() - first.size());
    if (contents.tensors.contains(stem + std::string(second))) stems.push_back(stem);
  }
  return stems;
}

inline constexpr std::string_view kWeight = ".weight";

/// "fc" for "fc.weight". Any other name stays as it is.
inline std::string layer_of(std::string_view tensor_name) {
  if (tensor_name.ends_with(kWeight)) tensor_name.remove_suffix(kWeight.size());
  return std::string(tensor_name);
}

/// Row-major, without gaps.
inline ConstTensor dense(const StoredTensor& tensor) {
  const auto* matrix = std::get_if<Matrix>(&tensor);
  return matrix != nullptr ? to_dense(*matrix) : std::get<ConstTensor>(tensor);
}

/// Leaves only that tensor, or all for an empty name. Refuses a name that is not there.
void select_tensor(Contents& contents, const std::string& tensor_name);

struct Declaration {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
};

/// Tensors that are made together, when their turn comes to be written: one, or the parts of a packed matrix.
struct Pending {
  std::string name;
  std::vector<Declaration> declarations;
  std::function<std::vector<ConstTensor>()> make;
  std::optional<FormKind> packed = {};  ///< set for a matrix that makes its file a packed one
  Metadata entries = {};
  int version = 1;  ///< the first of the packed format that can hold it
};

inline std::int64_t bytes_of(DType dtype, const Shape& shape) { return byte_size(dtype, element_count(shape)); }

/// The bytes of a contiguous tensor.
inline std::string_view bytes_of(const TensorView& tensor) {
  return {tensor.as<char>(), static_cast<std::size_t>(bytes_of(tensor.dtype, tensor.shape))};
}

/// A short, printable piece of a file, to quote in a message.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t kLength = 40;
  std::string result;
  for (const char c : text.substr(0, kLength)) result += c >= ' ' && c <= '~' ? c : '?';
  return text.size() > kLength ? result + "..." : result;
}

}  // namespace sievemm::io
