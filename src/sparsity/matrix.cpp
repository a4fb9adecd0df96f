#include "sievemm/matrix.hpp"

#include <algorithm>
#include <cstring>
#include <exception>
#include <string_view>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/view.hpp"
#include "sparsity/masks.hpp"
#include "sparsity/quantized/parts.hpp"
#include "sparsity/rows.hpp"

namespace sievemm {
namespace {

/// Files promise no alignment, so offsets and columns are read through load_bits.
std::int64_t integer_at(const TensorView& array, std::int64_t index) {
  return static_cast<std::int64_t>(load_bits(array.data, bit_width(array.dtype), index));
}

std::int64_t row_end(const CsrForm& form, std::int64_t row) {
  return row + 1 < form.row_offsets.shape[0] ? integer_at(form.row_offsets, row + 1) : form.values.shape[0];
}

void read_span(VectorLevel /*level*/, const DenseForm& form, std::int64_t row, std::int64_t first, std::int64_t count,
               void* out) {
  const TensorView& values = form.values;
  const int width = bit_width(values.dtype);
  const std::int64_t start = row * values.strides[0] + first * values.strides[1];
  if (values.strides[1] == 1 && width % 8 == 0) {
    std::memcpy(out, values.as<char>() + start * width / 8, count * width / 8);
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    store_bits(out, width, i, load_bits(values.data, width, start + i * values.strides[1]));
  }
}

void read_span(VectorLevel level, const BitmaskForm& form, std::int64_t row, std::int64_t first, std::int64_t count,
               void* out) {
  const int width = bit_width(form.values.dtype);
  const std::uint8_t* mask = form.bitmask.as<std::uint8_t>() + row * form.bitmask.shape[1];
  std::int64_t next = integer_at(form.row_offsets, row) + count_set_bits(level, mask, first);
  // The vectors need whole bytes, of the elements and of the mask.
  const std::int64_t singly = width < 8 ? count : std::min(count, round_up(first, 8) - first);
  std::memset(out, 0, byte_size(form.values.dtype, singly));
  for (std::int64_t column = first; column < first + singly; ++column) {
    if ((mask[column / 8] >> (column % 8) & 1) == 0) continue;
    store_bits(out, width, column - first, load_bits(form.values.data, width, next++));
  }
  if (singly == count) return;
  MaskCodec(form.values.dtype, level)
      .expand(form.values.as<char>() + next * width / 8, form.values.shape[0] - next, mask + (first + singly) / 8,
              count - singly, static_cast<char*>(out) + singly * width / 8);
}

void read_span(VectorLevel /*level*/, const CsrForm& form, std::int64_t row, std::int64_t first, std::int64_t count,
               void* out) {
  const int width = bit_width(form.values.dtype);
  std::memset(out, 0, byte_size(form.values.dtype, count));
  for (std::int64_t entry = integer_at(form.row_offsets, row), end = row_end(form, row); entry < end; ++entry) {
    const std::int64_t place = integer_at(form.columns, entry) - first;
    if (place >= count) return;
    if (place >= 0) store_bits(out, width, place, load_bits(form.values.data, width, entry));
  }
}

/// Matrix::read_row() has refused it.
void read_span(VectorLevel /*level*/, const QuantizedForm& /*form*/, std::int64_t /*row*/, std::int64_t /*first*/,
               std::int64_t /*count*/, void* /*out*/) {
  std::terminate();
}

}  // namespace

void require_part(const TensorView& part, std::string_view what, DType dtype, const Shape& shape) {
  require_well_formed(part, what);
  if (part.dtype != dtype || part.shape != shape) {
    refuse("{} must be {} {}, not {} {}.", what, name(dtype), to_string(shape), name(part.dtype),
           to_string(part.shape));
  }
  if (part.device.is_cuda() || !part.contiguous()) refuse("{} must be contiguous and in host memory.", what);
}

Matrix::Matrix(const TensorView& dense) : Matrix(ConstTensor(dense)) {}

Matrix::Matrix(const ConstTensor& dense) : form_(DenseForm{dense}) {
  require_well_formed(dense, "The matrix");
  if (dense.rank() != 2) {
    refuse("A matrix has 2 dimensions, and this tensor ({}) has {}. Reshape it to rows x columns.",
           to_string(dense.shape), dense.rank());
  }
  rows_ = dense.shape[0];
  columns_ = dense.shape[1];
}

Matrix::Matrix(std::int64_t rows, std::int64_t columns, BitmaskForm form) : rows_(rows), columns_(columns) {
  element_count({rows, columns});
  const std::int64_t row_bytes = ceil_div(columns, 8);
  require_part(form.bitmask, "The bitmask", DType::u8, {rows, row_bytes});
  require_part(form.row_offsets, "The row offsets", DType::s64, {rows});
  std::int64_t total = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    if (integer_at(form.row_offsets, row) != total) {
      refuse("Row {} has the offset {}, but the bitmask sets {} bits before it.", row,
             integer_at(form.row_offsets, row), total);
    }
    const std::uint8_t* mask = form.bitmask.as<std::uint8_t>() + row * row_bytes;
    if (columns % 8 != 0 && mask[row_bytes - 1] >> (columns % 8) != 0) {
      refuse("Row {} of the bitmask sets a bit past its {} columns.", row, columns);
    }
    total += count_set_bits(lasting_vector_level(), mask, columns);
  }
  require_part(form.values, "The values, one for each set bit,", form.values.dtype, {total});
  form_ = std::move(form);
}

Matrix::Matrix(std::int64_t rows, std::int64_t columns, CsrForm form) : rows_(rows), columns_(columns) {
  element_count({rows, columns});
  const std::int64_t entries = form.values.size();
  require_part(form.values, "The values", form.values.dtype, {entries});
  require_part(form.columns, "The column indices, one for each value,", DType::u32, {entries});
  require_part(form.row_offsets, "The row offsets", DType::s64, {rows});
  if (const std::int64_t start = rows > 0 ? integer_at(form.row_offsets, 0) : entries; start != 0) {
    refuse("The first {} entries belong to no row: the row offsets must start at 0.", start);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t begin = integer_at(form.row_offsets, row);
    const std::int64_t end = row_end(form, row);
    if (end < begin || end > entries) {
      refuse("Row {} runs from entry {} to {}, but offsets must rise from 0 to {}.", row, begin, end, entries);
    }
    for (std::int64_t entry = begin, before = -1; entry < end; ++entry) {
      const std::int64_t column = integer_at(form.columns, entry);
      if (column >= columns) refuse("Row {} names column {}, but there are only {}.", row, column, columns);
      if (column <= before) refuse("Row {} names column {} after {}, but columns must rise.", row, column, before);
      before = column;
    }
  }
  form_ = std::move(form);
}

void Matrix::read_row(std::int64_t row, std::int64_t first, std::int64_t count, void* out) const {
  require_elements(*this);
  if (device().is_cuda()) refuse("The matrix is on {}, and only host rows can be read.", name(device()));
  if (row < 0 || row >= rows_ || first < 0 || count < 0 || count > columns_ - first) {
    refuse("Row {}, {} columns from {}, lies outside the {}x{} matrix.", row, count, first, rows_, columns_);
  }
  sievemm::read_row(lasting_vector_level(), *this, row, first, count, out);
}

void read_row(VectorLevel level, const Matrix& matrix, std::int64_t row, std::int64_t first, std::int64_t count,
              void* out) {
  if (count > 0) std::visit([&](const auto& form) { read_span(level, form, row, first, count, out); }, matrix.form());
}

}  // namespace sievemm
