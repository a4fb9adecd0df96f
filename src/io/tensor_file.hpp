// The tensors of a safetensors file, packed or not: all that a lone file and the shards of a checkpoint have in common.
#pragma once

#include <functional>
#include <vector>

#include "io/contents.hpp"
#include "io/formats/safetensors.hpp"
#include "io/output_file.hpp"

namespace sievemm::io {

/// Joins the parts of each weight that is stored in several.
Contents read_tensors(Safetensors file);

/// Refuses entries that would not read back as they are.
void require_storable(const Metadata& metadata);

/// Refuses tensors that would read back under other names, or joined into one.
void require_read_back(const std::vector<std::string>& names);

Pending plain_tensor(const Declaration& tensor, std::function<ConstTensor()> make);

/// A matrix of any form, as a packed checkpoint has it.
Pending checkpoint_matrix(const std::string& matrix_name, const Matrix& matrix, std::function<Matrix()> again);

/// Makes the tensors, checks them against their declarations, and hands each over without gaps.
void make_each(const Pending& pending, const std::function<void(const Declaration&, const ConstTensor&)>& take);

/// Writes all of the file, one Pending at a time. A `packed` file gets checksums, and
/// the first version from `version` on that can hold it.
void write_tensors(OutputFile& file, const std::vector<Pending>& pending, Metadata metadata, bool packed,
                   int version = 1);

}  // namespace sievemm::io
