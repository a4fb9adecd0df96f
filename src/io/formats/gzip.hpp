#pragma once

#include <string>

#include "io/format.hpp"
#include "io/mapped_file.hpp"

namespace sievemm::io {

/// The bytes of a file in that format: mapped, or unpacked and checked if its name ends in .gz.
MappedFile open_bytes(const std::string& path, Format format);

}  // namespace sievemm::io
