// The pieces of a packed checkpoint, for a program that writes the files itself.
#include "core/checksum.hpp"
#include "core/context.hpp"
#include "io/checkpoint/config.hpp"
#include "io/formats/packed.hpp"
#include "io/tensor_file.hpp"
#include "sievemm/checkpoint.hpp"
#include "sparsity/elements.hpp"

namespace sievemm {

std::map<std::string, ConstTensor> packed_tensors(const std::string& name, const Matrix& matrix, Metadata& metadata) {
  const io::Pending pending = io::checkpoint_matrix(name, matrix, nullptr);
  metadata.insert(pending.entries.begin(), pending.entries.end());
  if (pending.version > 1) io::record_version(metadata, pending.version);
  io::record_matrix(metadata, name, pending.packed.value_or(FormKind::dense));
  std::map<std::string, ConstTensor> tensors;
  io::make_each(pending, [&](const io::Declaration& declared, const ConstTensor& tensor) {
    record_checksum(declared.name, tensor, metadata);
    tensors.emplace(declared.name, tensor);
  });
  return tensors;
}

void record_checksum(const std::string& name, const TensorView& tensor, Metadata& metadata) {
  const ConstTensor values = contiguous(ConstTensor(tensor));
  const std::string_view bytes = io::bytes_of(values);
  io::record_checksum(metadata, {name, tensor.dtype, tensor.shape}, checksum(bytes.data(), bytes.size()));
}

std::string packed_config(const std::string& config, int version) {
  return about(io::kConfigFile, [&] { return io::packed_config_text(io::read_config(config).text, version); });
}

}  // namespace sievemm
