// The packed file of docs/file-format.md: sparse forms and checksums on top of safetensors.
#pragma once

#include <cstdint>
#include <string>

#include "io/contents.hpp"
#include "io/safetensors.hpp"

namespace sievemm::io {

/// Whether any entry is the packed format's own.
bool is_packed(const Metadata& metadata);

/// Checks the version and that the metadata and the tensors agree. Checksums wait until a tensor is read.
Contents read_packed(Safetensors file);

/// The tensors that hold `matrix` in `form`.
Pending pack_matrix(const std::string& matrix_name, const Matrix& matrix, FormKind form, std::int64_t nonzeros);

/// Marks the file as packed, and records the form if it is a sparse one.
void record_matrix(Metadata& metadata, const std::string& matrix_name, FormKind form);

/// The entry's length does not depend on `sum`, so a header can be laid out before the checksums are known.
void record_checksum(Metadata& metadata, const Declaration& tensor, std::uint64_t sum);

}  // namespace sievemm::io
