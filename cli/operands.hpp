// The inputs of a product: what `matmul` and `verify` share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "command.hpp"
#include "sievemm/matrix.hpp"

namespace sievemm::cli {

/// On the host, with shapes that agree, and W and X in one type.
struct Operands {
  Matrix w;
  ConstTensor x;
  std::optional<ConstTensor> bias;  ///< in W's type or f32

  DType dtype() const { return w.dtype(); }
  /// X's shape with W's rows as its last size.
  Shape y_shape() const;
};

struct OperandFiles {
  std::string w;
  std::string x;
  std::optional<std::string> bias;
  std::optional<DType> dtype;
  std::optional<DType> out_dtype;
  bool transpose_w = false;
  bool transpose_x = false;
  bool transpose_y = false;

  /// W, X, --dtype, --out-dtype, --bias and --transpose.
  std::vector<Option> options();
  Operands load(const Report& report) const;
};

/// Whether a product can be computed in this type.
inline bool is_product_type(DType dtype) { return dtype == DType::f16 || dtype == DType::bf16 || dtype == DType::f32; }

/// The tensor, or with `transpose` the same memory with its last two dimensions exchanged.
inline ConstTensor oriented(const ConstTensor& tensor, bool transpose) {
  return transpose ? ConstTensor(tensor.transposed(), tensor.owner) : tensor;
}

/// The tensor itself if it has that type. An overflow names `spec`.
ConstTensor in_type(const ConstTensor& tensor, DType dtype, const std::string& spec);

}  // namespace sievemm::cli
