#include "sievemm/forms.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "core/allocation.hpp"
#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "sparsity/nonzeros.hpp"
#include "sparsity/rows.hpp"

namespace sievemm {
namespace {

constexpr std::int64_t kMaxCsrColumns = std::int64_t{1} << 32;

void require_csr_columns(std::int64_t columns) {
  if (columns > kMaxCsrColumns) refuse("CSR holds at most 2^32 columns, not {}. Use another form.", columns);
}

/// Turns a count for each row into where each row starts, and returns the total.
std::int64_t counts_to_offsets(const Tensor& counts) {
  std::int64_t total = 0;
  for (std::int64_t row = 0; row < counts.shape[0]; ++row)
    total += std::exchange(counts.as<std::int64_t>()[row], total);
  return total;
}

/// The two arrays that both sparse forms have.
struct RowValues {
  Tensor row_offsets;
  Tensor values;
};

/// Gathers the nonzeros in row order. The pass that counts them shows their masks to `see(row, mask)`.
template <class E, class See>
RowValues gather(const Matrix& matrix, const Nonzeros<E>& nonzeros, const See& see) {
  const std::int64_t rows = matrix.rows();
  const Tensor row_offsets = zeros(DType::s64, {rows});
  auto* offsets = row_offsets.as<std::int64_t>();
#pragma omp parallel for schedule(dynamic, nonzeros.rows_at_once()) num_threads(team_if(nonzeros.is_large()))
  for (std::int64_t row = 0; row < rows; ++row) {
    std::int64_t count = 0;
    nonzeros.masks_in_row(row, [&](const RowMask& mask) {
      count += mask.nonzeros;
      see(row, mask);
    });
    offsets[row] = count;
  }
  const std::int64_t total = counts_to_offsets(row_offsets);
  const Tensor values = uninitialized(matrix.dtype(), {total});
#pragma omp parallel for schedule(static) num_threads(team_if(nonzeros.is_large() && E::kWholeBytes))
  for (std::int64_t row = 0; row < rows; ++row) {
    nonzeros.copy_row(row, values.data, offsets[row], (row + 1 < rows ? offsets[row + 1] : total) - offsets[row]);
  }
  return {row_offsets, values};
}

template <class E>
Matrix to_bitmask(const Matrix& matrix, const Nonzeros<E>& nonzeros) {
  const Shape shape{matrix.rows(), ceil_div(matrix.columns(), 8)};
  const bool shows_every_column = E::kWholeBytes && form_kind(matrix) != FormKind::csr;
  const Tensor bitmask = shows_every_column ? uninitialized(DType::u8, shape) : zeros(DType::u8, shape);
  const RowValues rows = gather(matrix, nonzeros, [&](std::int64_t row, const RowMask& mask) {
    std::memcpy(bitmask.as<char>() + row * shape[1] + mask.first / 8, mask.words, ceil_div(mask.columns, 8));
  });
  return {matrix.rows(), matrix.columns(), BitmaskForm{bitmask, rows.row_offsets, rows.values}};
}

template <class E>
Matrix to_csr(const Matrix& matrix, const Nonzeros<E>& nonzeros) {
  require_csr_columns(matrix.columns());
  const RowValues rows = gather(matrix, nonzeros, [](std::int64_t, const RowMask&) {});
  const Tensor columns = uninitialized(DType::u32, rows.values.shape);
#pragma omp parallel for schedule(dynamic, nonzeros.rows_at_once()) num_threads(team_if(nonzeros.is_large()))
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    std::uint32_t* next = columns.as<std::uint32_t>() + rows.row_offsets.as<std::int64_t>()[row];
    nonzeros.in_row(row, [&](std::int64_t column, auto) { *next++ = static_cast<std::uint32_t>(column); });
  }
  return {matrix.rows(), matrix.columns(), CsrForm{rows.row_offsets, columns, rows.values}};
}

/// Writes only the nonzeros, so that pages without any take no memory.
template <class E>
Tensor scatter(const Matrix& matrix, const Nonzeros<E>& nonzeros) {
  Tensor result = zeros(matrix.dtype(), {matrix.rows(), matrix.columns()});
#pragma omp parallel for schedule(static, 16) num_threads(team_if(nonzeros.is_large() && E::kWholeBytes))
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    nonzeros.in_row(row, [out = result.data, start = row * matrix.columns()](std::int64_t column, auto bits) {
      E::store(out, start + column, bits);
    });
  }
  return result;
}

template <class Word>
Tensor expand_rows(const Matrix& matrix, VectorLevel level) {
  const std::int64_t columns = matrix.columns();
  const auto nonzero_bits = static_cast<Word>(element_format(matrix.dtype()).nonzero_bits());
  Tensor result = uninitialized(matrix.dtype(), {matrix.rows(), columns});
#pragma omp parallel for schedule(static) num_threads(team_if(result.size() > kParallelWork))
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    Word* elements = result.as<Word>() + row * columns;
    read_row(level, matrix, row, 0, columns, elements);
    // A stored -0 comes back as +0.
    with_vectors(level, [=](auto) {
      std::transform(elements, elements + columns, elements,
                     [kept = nonzero_bits](Word bits) { return (bits & kept) != 0 ? bits : Word{0}; });
    });
  }
  return result;
}

/// A counting sort by column.
template <class E>
Matrix to_transposed_csr(const Matrix& matrix, const Nonzeros<E>& nonzeros) {
  require_csr_columns(matrix.rows());
  const Tensor row_offsets = zeros(DType::s64, {matrix.columns()});
  auto* offsets = row_offsets.as<std::int64_t>();
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    nonzeros.in_row(row, [&](std::int64_t column, auto) { ++offsets[column]; });
  }
  const Tensor values = zeros(matrix.dtype(), {counts_to_offsets(row_offsets)});
  const Tensor columns = zeros(DType::u32, values.shape);
  std::vector<std::int64_t> next(offsets, offsets + matrix.columns());
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    nonzeros.in_row(row, [&](std::int64_t column, auto bits) {
      columns.as<std::uint32_t>()[next[column]] = static_cast<std::uint32_t>(row);
      E::store(values.data, next[column]++, bits);
    });
  }
  return {matrix.columns(), matrix.rows(), CsrForm{row_offsets, columns, values}};
}

/// convert() knows only a value's place among the stored ones, so this looks for its row and column.
void refuse_first_misfit(const Matrix& matrix, DType dtype) {
  with_nonzeros(matrix, [&](const auto& nonzeros) {
    for (std::int64_t row = 0; row < matrix.rows(); ++row) {
      nonzeros.in_row(row, [&](std::int64_t column, std::uint64_t bits) {
        if (recode(matrix.dtype(), dtype, bits)) return;
        refuse_to_recode(matrix.dtype(), dtype, bits, fmt::format("{}, {}", row, column));
      });
    }
  });
}

template <class SparseForm>
Matrix with_sparse_values(const Matrix& matrix, SparseForm form, DType dtype) {
  try {
    form.values = convert(form.values, dtype);
  } catch (const InputError&) {
    refuse_first_misfit(matrix, dtype);
    throw;
  }
  return {matrix.rows(), matrix.columns(), std::move(form)};
}

}  // namespace

std::string_view name(FormKind kind) {
  constexpr std::array<std::string_view, 4> kNames = {"dense", "bitmask", "csr", "quantized"};
  return kNames.at(static_cast<std::size_t>(kind));
}

FormKind smallest_form(DType dtype, std::int64_t rows, std::int64_t columns, std::int64_t nonzeros) {
  const std::int64_t dense = byte_size(dtype, element_count({rows, columns}));
  const std::int64_t shared = byte_size(DType::s64, 2 + rows) + byte_size(dtype, nonzeros);  // shape, offsets, values
  const std::int64_t bitmask = shared + rows * ceil_div(columns, 8);
  const std::int64_t csr = shared + byte_size(DType::u32, nonzeros);
  if (columns <= kMaxCsrColumns && csr < std::min(dense, bitmask)) return FormKind::csr;
  return bitmask < dense ? FormKind::bitmask : FormKind::dense;
}

Matrix to_form(const Matrix& matrix, FormKind kind) {
  if (kind == FormKind::dense) return to_dense(matrix);
  if (kind == FormKind::quantized)
    refuse("The quantised form needs a format, and changes the values. Call quantize().");
  return with_nonzeros(matrix, [&](const auto& nonzeros) {
    return kind == FormKind::bitmask ? to_bitmask(matrix, nonzeros) : to_csr(matrix, nonzeros);
  });
}

ConstTensor to_dense(const Matrix& matrix) {
  if (const auto* dense = std::get_if<DenseForm>(&matrix.form())) return contiguous(dense->values);
  // With more than a nonzero in this many elements, hardly a page stays untouched.
  constexpr std::int64_t kSparsest = 256;
  const std::int64_t stored = std::visit([](const auto& form) { return form.values.size(); }, matrix.form());
  return with_nonzeros(matrix, [&]<class E>(const Nonzeros<E>& nonzeros) {
    const bool fills_pages = stored > matrix.rows() * matrix.columns() / kSparsest;
    return E::kWholeBytes && fills_pages ? expand_rows<typename E::Word>(matrix, nonzeros.level())
                                         : scatter(matrix, nonzeros);
  });
}

Matrix with_dtype(const Matrix& matrix, DType dtype) {
  if (matrix.dtype() == dtype) return matrix;
  if (is_quantized(matrix)) {
    auto form = std::get<QuantizedForm>(matrix.form());
    form.dtype = dtype;
    return {matrix.rows(), matrix.columns(), std::move(form)};
  }
  if (const auto* form = std::get_if<BitmaskForm>(&matrix.form())) return with_sparse_values(matrix, *form, dtype);
  if (const auto* form = std::get_if<CsrForm>(&matrix.form())) return with_sparse_values(matrix, *form, dtype);
  return convert(std::get<DenseForm>(matrix.form()).values, dtype);
}

Matrix transposed(const Matrix& matrix) {
  if (const auto* dense = std::get_if<DenseForm>(&matrix.form())) {
    return ConstTensor(dense->values.transposed(), dense->values.owner);
  }
  return with_nonzeros(matrix, [&](const auto& nonzeros) { return to_transposed_csr(matrix, nonzeros); });
}

}  // namespace sievemm
