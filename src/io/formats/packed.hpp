// The packed file of docs/reference/file-format.md: sparse forms and checksums on top of safetensors.
#pragma once

#include <cstdint>
#include <string>

#include "io/contents.hpp"
#include "io/formats/safetensors.hpp"

namespace sievemm::io {

/// The latest. A file has the first version that can hold it, so that older readers open all that they understand.
inline constexpr int kFormatVersion = 2;

std::int64_t count_set_bits(std::string_view bytes);

/// Whether a key of the metadata belongs to the packed format.
bool is_own_entry(std::string_view key);
/// Whether any does.
bool is_packed(const Metadata& metadata);

/// Moves the entries that start with `prefix` out of `metadata`, and drops that prefix.
Metadata take_entries(Metadata& metadata, std::string_view prefix);

/// Checks the version and that the metadata and the tensors agree. Checksums wait until a tensor is read.
Contents read_packed(Safetensors file);

/// The tensors that hold `matrix` in its smallest form. They are made from `again` if there is one.
Pending pack_matrix(const std::string& matrix_name, const Matrix& matrix, std::function<Matrix()> again);

/// The same for a stack, whose matrices lie one below the other. It is dense or a bitmask.
Pending pack_stack(const std::string& stack_name, const ConstTensor& stack, std::function<ConstTensor()> again);

/// The shapes that the stacks in the bitmask form claim to have. Reading one checks that.
std::map<std::string, Shape> packed_stacks(const Safetensors& file);

/// Adds the empty tensor that a checkpoint keeps under the name of a sparse matrix.
Pending with_placeholder(Pending matrix);

void record_version(Metadata& metadata, int version);

/// Records the form if it is a sparse one.
void record_matrix(Metadata& metadata, const std::string& matrix_name, FormKind form);

/// Also marks the file as packed. The entry's length does not depend on `sum`, so a header can be laid out before the
/// checksums are known.
void record_checksum(Metadata& metadata, const Declaration& tensor, std::uint64_t sum);

}  // namespace sievemm::io
