#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "sievemm/tensor.hpp"
#include "sievemm/weight_format.hpp"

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

/// Codes with scales: a weight is scale · (code − zero point), times or over its matrix's scale. Host memory.
///
/// What works on elements, such as read_row(), to_dense() and prune(), refuses this form: dequantize() it first.
struct QuantizedForm {
  WeightFormat format = WeightFormat::int4;
  Group group = {};
  DType dtype = DType::f16;  ///< of the model, and so of X: f16, bf16 or f32
  /// The codes. In 8 bits, s8 or e4m3 [rows, columns]. In 4 bits, u8 [rows, ceil(columns / 2)], with the even column in
  /// the low half of its byte; an int4 is stored plus 8.
  ConstTensor values;
  ConstTensor scales;  ///< f16, bf16, f32, e4m3 or e8m0 [groups down, groups across], all finite
  std::optional<ConstTensor> zero_points = {};    ///< for integers: s8, in the shape of the scales
  std::optional<ConstTensor> group_index = {};    ///< s32 [matrices, columns]: each column's group, in any order
  std::optional<ConstTensor> matrix_scales = {};  ///< f32 [matrices]
  bool divides = false;                           ///< by the matrix's scale
  /// Set for a stack of so many matrices, one below the other. Each has groups of its own.
  std::optional<std::int64_t> batch = {};
};

/// A weight matrix as it is stored, independent of any kernel. It is immutable, and cheap to copy. The constructors
/// check sizes, offsets and counts against each other and throw InputError, so code that reads a Matrix can trust it.
class Matrix {
 public:
  using Form = std::variant<DenseForm, BitmaskForm, CsrForm, QuantizedForm>;

  /// Borrows a 2-D tensor, which must outlive the Matrix.
  Matrix(const TensorView& dense);
  Matrix(const MutableTensorView& dense) : Matrix(TensorView(dense)) {}
  /// Shares a 2-D tensor.
  Matrix(const ConstTensor& dense);
  Matrix(const Tensor& dense) : Matrix(ConstTensor(dense)) {}
  Matrix(std::int64_t rows, std::int64_t columns, BitmaskForm form);
  Matrix(std::int64_t rows, std::int64_t columns, CsrForm form);
  Matrix(std::int64_t rows, std::int64_t columns, QuantizedForm form);

  std::int64_t rows() const { return rows_; }
  std::int64_t columns() const { return columns_; }
  DType dtype() const {
    const auto* quantized = std::get_if<QuantizedForm>(&form_);
    return quantized != nullptr ? quantized->dtype : values().dtype;
  }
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
