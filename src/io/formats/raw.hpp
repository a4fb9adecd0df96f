// A kernel's dump: little-endian elements in row-major order, and nothing else.
#pragma once

#include <string_view>

#include "io/mapped_file.hpp"

namespace sievemm::io {

/// `description` is "bf16:4096x512".
ConstTensor read_raw(const MappedFile& file, std::string_view description);

}  // namespace sievemm::io
