// The weights that are stored in parts: packed, masked, quantised, or by compressed-tensors.
//
// Offsets and checksums would stop nearly every change, so they are supplied. An input is lines, a NUL, then the
// tensors' bytes in turn. A line is `NAME TYPE SIZE...` for a tensor, or `KEY=VALUE` for metadata.
#include "io/formats/packed.hpp"

#include "core/checksum.hpp"
#include "core/fail.hpp"
#include "harness.hpp"
#include "io/checkpoint/scales.hpp"
#include "io/tensor_file.hpp"
#include "reading.hpp"

namespace sievemm::fuzz {
namespace {

io::Safetensors described_by(std::string_view input) {
  io::Safetensors file;
  for (std::string_view lines = take_until(input, '\0'); !lines.empty();) {
    std::string_view line = take_until(lines, '\n');
    const bool is_metadata = line.find('=') != std::string_view::npos;
    const std::string key(take_until(line, is_metadata ? '=' : ' '));
    if (is_metadata) {
      file.metadata[key] = line;
    } else {
      file.tensors[key] = take_tensor(line, input);
    }
  }
  return file;
}

/// The input's own checksums of tensors stay.
void supply_checksums(io::Safetensors& file) {
  Metadata entries;
  for (const auto& [tensor_name, tensor] : file.tensors) {
    const std::string_view bytes = io::bytes_of(tensor);
    io::record_checksum(entries, {tensor_name, tensor.dtype, tensor.shape}, checksum(bytes.data(), bytes.size()));
  }
  file.metadata.merge(entries);
  for (auto& [key, value] : file.metadata) {
    if (key.starts_with("sievemm_quantized.")) value += fmt::format(" {:016x}", checksum(value.data(), value.size()));
  }
}

}  // namespace

void run(std::string_view input) {
  io::Safetensors file = described_by(input);
  if (io::is_packed(file.metadata)) supply_checksums(file);
  io::Contents contents = io::read_tensors(std::move(file));
  io::require_plain_scales(contents);
  use_each(contents);
  for (const auto& [tensor_name, read] : contents.tensors) {
    if (const auto scales = io::read_scales({contents, io::Quantization(), tensor_name})) use(scales->weight);
  }
}

}  // namespace sievemm::fuzz
