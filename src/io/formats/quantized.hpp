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

/// For a checkpoint, where a wrong shape must stop a reader that would take the codes for the weights. If they are
/// dense, they become a vector.
Pending guarded(Pending quantized);

/// Checks the entry of the metadata against its checksum.
std::string description_in(const std::string& matrix_name, const std::string& entry);

/// Replaces the parts of each matrix that the metadata describes with that matrix.
void join_quantized_weights(Contents& contents);

}  // namespace sievemm::io
