#pragma once

#include <cstdint>
#include <variant>

#include "sievemm/tensor.hpp"

namespace sievemm {

/// Every element, zeros too. Any strides, on any device.
struct DenseForm {
  ConstTensor values;  ///< [rows, columns]
};

/// A bit for each element, and the values of the set bits in row order. They may include zeros. Host memory.
struct BitmaskForm {
  ConstTensor bitmask;      ///< u8 [rows, ceil(columns / 8)]: column c is bit c % 8 of byte c / 8
  ConstTensor row_offsets;  ///< s64 [rows]: where each row's values start
  ConstTensor values;       ///< [set bits]
};

/// Compressed sparse rows. The values may include zeros. Host memory.
struct CsrForm {
  ConstTensor row_offsets;  ///< s64 [rows]: where each row's entries start
  ConstTensor columns;      ///< u32 [entries], rising within a row
  ConstTensor values;       ///< [entries]
};

/// A weight matrix as it is stored, independent of any kernel. It is immutable, and cheap to copy. The constructors
/// check sizes, offsets and counts against each other and throw InputError, so code that reads a Matrix can trust it.
class Matrix {
 public:
  using Form = std::variant<DenseForm, BitmaskForm, CsrForm>;

  /// Borrows a 2-D tensor, which must outlive the Matrix.
  Matrix(const TensorView& dense);
  Matrix(const MutableTensorView& dense) : Matrix(TensorView(dense)) {}
  /// Shares a 2-D tensor.
  Matrix(const ConstTensor& dense);
  Matrix(const Tensor& dense) : Matrix(ConstTensor(dense)) {}
  Matrix(std::int64_t rows, std::int64_t columns, BitmaskForm form);
  Matrix(std::int64_t rows, std::int64_t columns, CsrForm form);

  std::int64_t rows() const { return rows_; }
  std::int64_t columns() const { return columns_; }
  DType dtype() const { return values().dtype; }
  Device device() const { return values().device; }
  const Form& form() const { return form_; }

  /// Writes columns [first, first + count) of a row, zeros too, to `out` without gaps. For a matrix in host memory.
  void read_row(std::int64_t row, std::int64_t first, std::int64_t count, void* out) const;

 private:
  const ConstTensor& values() const {
    return std::visit([](const auto& form) -> const ConstTensor& { return form.values; }, form_);
  }

  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  Form form_;
};

}  // namespace sievemm
