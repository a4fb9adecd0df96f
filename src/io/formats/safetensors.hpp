// The safetensors container: the header's length in 8 bytes, a JSON header, then the tensors without gaps.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "io/contents.hpp"
#include "io/mapped_file.hpp"

namespace sievemm::io {

struct Safetensors {
  std::map<std::string, ConstTensor> tensors;  ///< in place, so perhaps misaligned
  Metadata metadata;
};

Safetensors read_safetensors(const MappedFile& file);

struct SafetensorsLayout {
  std::string header;                           ///< all that comes before the tensors
  std::map<std::string, std::int64_t> offsets;  ///< from the start of the file
};

/// Puts wider types first, which aligns every element.
SafetensorsLayout lay_out_safetensors(std::vector<Declaration> tensors, const Metadata& metadata);

}  // namespace sievemm::io
