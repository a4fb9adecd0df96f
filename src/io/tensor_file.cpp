#include "io/tensor_file.hpp"

#include <algorithm>

#include "core/checksum.hpp"
#include "io/formats/compressed_tensors.hpp"
#include "io/formats/masked.hpp"
#include "io/formats/packed.hpp"
#include "io/formats/quantized.hpp"
#include "io/json_text.hpp"
#include "sievemm/quantize.hpp"
#include "sparsity/elements.hpp"

namespace sievemm::io {
namespace {

void join_weights(Contents& contents, bool packed) {
  join_masked_weights(contents);
  join_compressed_weights(contents, packed);
}

void require_utf8(const std::string& text) {
  if (!is_utf8(text)) refuse("'{}' is not UTF-8, as all text in a safetensors file must be. Convert it.", text);
}

}  // namespace

Contents read_tensors(Safetensors file) {
  Contents contents;
  const bool packed = is_packed(file.metadata);
  if (packed) {
    contents = read_packed(std::move(file));
  } else {
    contents.metadata = std::move(file.metadata);
    for (const auto& entry : file.tensors) {
      contents.tensors.emplace(entry.first, [tensor = entry.second] { return aligned(leased(tensor)); });
    }
  }
  join_quantized_weights(contents);
  join_weights(contents, packed);
  return contents;
}

void require_storable(const Metadata& metadata) {
  if (is_packed(metadata)) refuse("Metadata names that start with 'sievemm.' are reserved. Choose others.");
  for (const auto& [key, value] : metadata) {
    if (key.starts_with(kQuantizedKeys))
      refuse("Metadata names that start with '{}' are reserved. Choose others.", kQuantizedKeys);
    require_utf8(key);
    require_utf8(value);
  }
}

void require_read_back(const std::vector<std::string>& names) {
  Contents contents;
  for (const std::string& tensor_name : names) {
    require_utf8(tensor_name);
    contents.tensors.emplace(tensor_name, nullptr);
  }
  join_weights(contents, false);
  // What was joined has gone, or has been given a way to read it.
  for (const std::string& tensor_name : names) {
    if (const auto entry = contents.tensors.find(tensor_name); entry != contents.tensors.end() && !entry->second)
      continue;
    refuse(
        "The tensor '{}' would not load as it is saved. Names that differ only in _orig and _mask, or in .shape, "
        ".bitmask, .columns and .compressed, are read as the parts of one weight. Rename them, or save that weight.",
        tensor_name);
  }
}

Pending plain_tensor(const Declaration& tensor, std::function<ConstTensor()> make) {
  return {tensor.name, {tensor}, [make = std::move(make)] { return std::vector{make()}; }};
}

Pending checkpoint_matrix(const std::string& matrix_name, const Matrix& matrix, std::function<Matrix()> again) {
  if (is_quantized(matrix)) return guarded(pack_quantized(matrix_name, matrix, std::move(again)));
  return with_placeholder(pack_matrix(matrix_name, matrix, std::move(again)));
}

void make_each(const Pending& pending, const std::function<void(const Declaration&, const ConstTensor&)>& take) {
  const std::vector<ConstTensor> tensors = pending.make();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Declaration& declared = pending.declarations[i];
    if (tensors[i].dtype != declared.dtype || tensors[i].shape != declared.shape) {
      refuse("The tensor '{}' was announced as {} {}, but made as {} {}.", declared.name, to_string(declared.shape),
             name(declared.dtype), to_string(tensors[i].shape), name(tensors[i].dtype));
    }
    take(declared, contiguous(tensors[i]));
  }
}

void write_tensors(OutputFile& file, const std::vector<Pending>& pending, Metadata metadata, bool packed, int version) {
  std::vector<Declaration> declarations;
  for (const Pending& tensors : pending) {
    if (tensors.packed) record_matrix(metadata, tensors.name, *tensors.packed);
    metadata.insert(tensors.entries.begin(), tensors.entries.end());
    version = std::max(version, tensors.version);
    for (const Declaration& tensor : tensors.declarations) {
      declarations.push_back(tensor);
      if (packed) record_checksum(metadata, tensor, 0);
    }
  }
  if (packed) record_version(metadata, version);
  const auto offsets = lay_out_safetensors(declarations, metadata).offsets;
  for (const Pending& tensors : pending) {
    make_each(tensors, [&](const Declaration& declared, const ConstTensor& tensor) {
      const std::string_view bytes = bytes_of(tensor);
      if (packed) record_checksum(metadata, declared, checksum(bytes.data(), bytes.size()));
      file.write_at(offsets.at(declared.name), bytes);
    });
  }
  // The header comes first in the file but is written last, when the checksums are known.
  file.write_at(0, lay_out_safetensors(declarations, metadata).header);
}

}  // namespace sievemm::io
