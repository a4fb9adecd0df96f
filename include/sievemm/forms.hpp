// Moves a host Matrix between its stored forms and types. A sparse form is expanded only where that is the job.
#pragma once

#include <cstdint>
#include <string_view>

#include "sievemm/matrix.hpp"

namespace sievemm {

/// The alternatives of Matrix::Form, in the same order.
enum class FormKind : std::uint8_t { dense, bitmask, csr, quantized };

/// The spelling of packed files and JSON reports.
std::string_view name(FormKind kind);

inline FormKind form_kind(const Matrix& matrix) { return static_cast<FormKind>(matrix.form().index()); }

/// The form that holds such a matrix in the fewest bytes; the earlier one on a tie.
FormKind smallest_form(DType dtype, std::int64_t rows, std::int64_t columns, std::int64_t nonzeros);

/// The sparse forms leave out every zero, so a -0 comes back as +0. Every other value keeps its bits.
Matrix to_form(const Matrix& matrix, FormKind kind);

/// Row-major, without gaps. It shares the memory of a matrix that is so already.
ConstTensor to_dense(const Matrix& matrix);

/// The same form in another type, by the rules of convert(). A quantised matrix only changes its dtype().
Matrix with_dtype(const Matrix& matrix, DType dtype);

/// A dense matrix becomes a view of the same memory, and a sparse one a CSR copy.
Matrix transposed(const Matrix& matrix);

}  // namespace sievemm
