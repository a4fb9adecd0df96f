// The inputs of a product: what `matmul` and `verify` share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"
#include "cli/tensors/terms.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::cli {

/// On the host, with shapes that agree, in types that the library multiplies as they are.
struct Operands {
  std::vector<Matrix> w;
  bool batched = false;  ///< W has three dimensions
  ConstTensor x;
  Precision precision = Precision::standard;
  Terms terms = {};
  bool has_own_scale = false;  ///< W stands for real numbers, so Y is no integer unless asked

  DType dtype() const { return w.front().dtype(); }
  /// X's shape with W's rows as its last size.
  Shape y_shape() const;
  /// For each matrix.
  std::int64_t tokens() const;
};

struct OperandFiles {
  std::string w;
  std::string x;
  TermFiles terms;
  std::optional<DType> dtype;
  std::optional<DType> out_dtype;
  bool tf32 = false;
  bool fast_accumulation = false;
  bool transpose_w = false;
  bool transpose_x = false;
  bool transpose_y = false;

  /// W, X, --dtype, --out-dtype, --fast-accumulation, --transpose and the terms.
  std::vector<Option> options();
  Operands load(const Report& report) const;
};

/// The tensor, or with `transpose` the same memory with its last two dimensions exchanged.
inline ConstTensor oriented(const ConstTensor& tensor, bool transpose) {
  return transpose ? ConstTensor(tensor.transposed(), tensor.owner) : tensor;
}

/// The tensor itself if it has that type. An overflow names `spec`.
ConstTensor in_type(const ConstTensor& tensor, DType dtype, const std::string& spec);

/// A host tensor on any device, in the same order.
ConstTensor on_device(const ConstTensor& tensor, Device device);

}  // namespace sievemm::cli
