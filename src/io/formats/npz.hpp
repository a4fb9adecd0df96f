// NumPy's archive: a ZIP file with a .npy member for each array.
#pragma once

#include <string>

#include "io/contents.hpp"
#include "io/mapped_file.hpp"

namespace sievemm::io {

/// Each array under its own name, or the one matrix of scipy.sparse.save_npz under `matrix_name`. An array is unpacked
/// when it is read.
Contents read_npz(const MappedFile& file, const std::string& matrix_name);

}  // namespace sievemm::io
