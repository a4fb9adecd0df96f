// Matrix Market files: a banner, a line of sizes, and a line for each entry.
#pragma once

#include <string_view>

#include "io/output_file.hpp"
#include "sievemm/matrix.hpp"

namespace sievemm::io {

/// A coordinate file as CSR, and an array file dense. Integers are s64 (u64 if unsigned), and other values f64.
Matrix read_mtx(std::string_view text);

/// Refuses a tensor that the format can't hold.
void require_fits_mtx(DType dtype, const Shape& shape);

/// A dense matrix as an array file, and the nonzeros of any other as a coordinate file. Every value is exact.
void write_mtx(const Matrix& matrix, OutputFile& file);

}  // namespace sievemm::io
