#include "sievemm/forms.hpp"

#include <array>
#include <vector>

#include "core/arithmetic.hpp"
#include "sparsity/nonzeros.hpp"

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

/// Gathers the nonzeros in row order, and calls `mark(row, column, entry)` for each. `prepare(entries)` comes first.
template <class E, class Prepare, class Mark>
RowValues gather(const Matrix& matrix, const Nonzeros<E>& nonzeros, const Prepare& prepare, const Mark& mark) {
  const Tensor row_offsets = zeros(DType::s64, {matrix.rows()});
  auto* offsets = row_offsets.as<std::int64_t>();
#pragma omp parallel for schedule(static, 16) if (nonzeros.is_large())
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    std::int64_t count = 0;
    nonzeros.in_row(row, [&](std::int64_t, auto) { ++count; });
    offsets[row] = count;
  }
  const Tensor values = zeros(matrix.dtype(), {counts_to_offsets(row_offsets)});
  prepare(values.size());
#pragma omp parallel for schedule(static, 16) if (nonzeros.is_large() && E::kWholeBytes)
  for (std::int64_t row = 0; row < matrix.rows(); ++row) {
    std::int64_t entry = offsets[row];
    nonzeros.in_row(row, [&, out = values.data](std::int64_t column, auto bits) {
      mark(row, column, entry);
      E::store(out, entry++, bits);
    });
  }
  return {row_offsets, values};
}

template <class E>
Matrix to_bitmask(const Matrix& matrix, const Nonzeros<E>& nonzeros) {
  const std::int64_t row_bytes = ceil_div(matrix.columns(), 8);
  const Tensor bitmask = zeros(DType::u8, {matrix.rows(), row_bytes});
  const auto set_bit = [mask = bitmask.as<std::uint8_t>(), row_bytes](std::int64_t row, std::int64_t column, auto) {
    mask[row * row_bytes + (column >> 3)] |= 1U << (column & 7);
  };
  const RowValues rows = gather(matrix, nonzeros, [](std::int64_t) {}, set_bit);
  return {matrix.rows(), matrix.columns(), BitmaskForm{bitmask, rows.row_offsets, rows.values}};
}

template <class E>
Matrix to_csr(const Matrix& matrix, const Nonzeros<E>& nonzeros) {
  require_csr_columns(matrix.columns());
  Tensor columns;
  const auto allocate = [&](std::int64_t entries) { columns = zeros(DType::u32, {entries}); };
  const auto set_column = [&](auto, std::int64_t column, std::int64_t entry) {
    columns.as<std::uint32_t>()[entry] = static_cast<std::uint32_t>(column);
  };
  const RowValues rows = gather(matrix, nonzeros, allocate, set_column);
  return {matrix.rows(), matrix.columns(), CsrForm{rows.row_offsets, columns, rows.values}};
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
void refuse_first_overflow(const Matrix& matrix, DType dtype) {
  with_nonzeros(matrix, [&](const auto& nonzeros) {
    for (std::int64_t row = 0; row < matrix.rows(); ++row) {
      nonzeros.in_row(row, [&](std::int64_t column, std::uint64_t bits) {
        if (const double value = decode(matrix.dtype(), bits); !encode(dtype, value)) {
          refuse("The value {} at [{}, {}] does not fit {}. Choose a wider type, or scale the values.", value, row,
                 column, name(dtype));
        }
      });
    }
  });
}

template <class SparseForm>
Matrix with_sparse_values(const Matrix& matrix, SparseForm form, DType dtype) {
  try {
    form.values = convert(form.values, dtype);
  } catch (const InputError&) {
    refuse_first_overflow(matrix, dtype);
    throw;
  }
  return {matrix.rows(), matrix.columns(), std::move(form)};
}

}  // namespace

std::string_view name(FormKind kind) {
  constexpr std::array<std::string_view, 3> kNames = {"dense", "bitmask", "csr"};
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
  return with_nonzeros(matrix, [&](const auto& nonzeros) {
    return kind == FormKind::bitmask ? to_bitmask(matrix, nonzeros) : to_csr(matrix, nonzeros);
  });
}

ConstTensor to_dense(const Matrix& matrix) {
  if (const auto* dense = std::get_if<DenseForm>(&matrix.form())) return contiguous(dense->values);
  const std::int64_t columns = matrix.columns();
  const Tensor result = zeros(matrix.dtype(), {matrix.rows(), columns});
  with_nonzeros(matrix, [&]<class E>(const Nonzeros<E>& nonzeros) {
#pragma omp parallel for schedule(static, 16) if (nonzeros.is_large() && E::kWholeBytes)
    for (std::int64_t row = 0; row < matrix.rows(); ++row) {
      nonzeros.in_row(row, [out = result.data, start = row * columns](std::int64_t column, auto bits) {
        E::store(out, start + column, bits);
      });
    }
  });
  return result;
}

Matrix with_dtype(const Matrix& matrix, DType dtype) {
  if (matrix.dtype() == dtype) return matrix;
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
