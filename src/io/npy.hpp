// NumPy's format: a magic string, a version, the header's length, a Python dict, then the elements.
#pragma once

#include <string>

#include "io/mapped_file.hpp"

namespace sievemm::io {

/// Versions 1 to 3. Fortran order becomes strides, and big-endian elements a swapped copy.
ConstTensor read_npy(const MappedFile& file);

/// All that comes before the row-major elements. Refuses a type that NumPy lacks.
std::string npy_header(DType dtype, const Shape& shape);

}  // namespace sievemm::io
