// A quantised matrix in a safetensors file: a tensor for each part, and an entry of the metadata that describes them.
#pragma once

#include <map>
#include <string>

#include "io/contents.hpp"

namespace sievemm::io {

/// It lies outside the packed format's own entries, so that version 1 passes over it.
inline constexpr std::string_view kQuantizedKeys = "sievemm_quantized.";

struct QuantizedPieces {
  std::string description;
  std::map<std::string, ConstTensor> tensors;  ///< by what follows the matrix's name; the codes have nothing there
};

QuantizedPieces pieces_of(const Matrix& quantized);
Matrix from_pieces(const QuantizedPieces& pieces);

/// As pack_matrix().
Pending pack_quantized(const std::string& matrix_name, const Matrix& quantized, std::function<Matrix()> again);

/// Replaces the parts of each matrix that the metadata describes with that matrix.
void join_quantized_weights(Contents& contents);

}  // namespace sievemm::io
