// NumPy's format: a magic string, a version, the header's length, a Python dict, then the elements.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "io/mapped_file.hpp"

namespace sievemm::io {

/// Versions 1 to 3. Fortran order becomes strides, and big-endian elements a swapped copy.
ConstTensor read_npy(const MappedFile& file);

/// The most bytes that may come before the elements.
inline constexpr std::size_t kMaxNpyStart = 12 + (1 << 20);

/// The size that a file must have, from its first bytes.
std::size_t npy_file_size(std::string_view start);

/// The ASCII string that a file holds, from its first bytes. Empty if it holds numbers.
std::optional<std::string> read_npy_word(std::string_view start);

/// All that comes before the row-major elements. Refuses a type that NumPy lacks.
std::string npy_header(DType dtype, const Shape& shape);

}  // namespace sievemm::io
