#include "core/context.hpp"
#include "io/checkpoint/companions.hpp"
#include "io/checkpoint/folder.hpp"
#include "io/checkpoint/layers.hpp"
#include "io/checkpoint/scales.hpp"
#include "sievemm/checkpoint.hpp"
#include "sparsity/elements.hpp"

namespace sievemm {
namespace {

std::shared_ptr<const io::Checkpoint> open_shared(const io::Spec& spec) {
  return std::make_shared<io::Checkpoint>(about(spec.path, [&] { return io::open_checkpoint(spec); }));
}

std::shared_ptr<const io::Checkpoint> open_shared(const std::string& folder, io::Safetensors stored) {
  for (auto& entry : stored.tensors) entry.second = contiguous(entry.second);
  return std::make_shared<io::Checkpoint>(
      about(folder, [&] { return io::open_checkpoint(folder, std::move(stored)); }));
}

template <class Read>
auto read_layer(const io::Checkpoint& checkpoint, const std::string& name, const Read& read) {
  return about(fmt::format("{}: tensor '{}'", checkpoint.spec.path, name), [&] {
    return read({checkpoint.contents, checkpoint.quantization, name, io::is_transposed(checkpoint.config, name)});
  });
}

}  // namespace

bool names_a_checkpoint(const std::string& spec) {
  const std::string path = io::parse_spec(spec).path;
  return io::is_folder(path) || about(path, [&] { return io::is_shard(path); });
}

bool names_a_folder(const std::string& spec) { return io::is_folder(io::parse_spec(spec).path); }

CheckpointReader::CheckpointReader(const std::string& spec) : CheckpointReader(open_shared(io::parse_spec(spec))) {}

CheckpointReader::CheckpointReader(const std::string& folder, std::map<std::string, ConstTensor> tensors,
                                   Metadata metadata)
    : CheckpointReader(open_shared(folder, {std::move(tensors), std::move(metadata)})) {}

CheckpointReader::CheckpointReader(std::shared_ptr<const io::Checkpoint> checkpoint)
    : FileReader(checkpoint->spec.path, about(checkpoint->spec.path, [&] { return checkpoint->selected(); })),
      checkpoint_(std::move(checkpoint)) {}

const std::string& CheckpointReader::config() const { return checkpoint_->config.text; }

const std::string& CheckpointReader::quantization() const { return checkpoint_->quantization.entry(); }

bool CheckpointReader::is_packed() const { return checkpoint_->config.packed; }

bool CheckpointReader::is_linear(const std::string& name, const StoredTensor& tensor) const {
  return io::is_linear(checkpoint_->config, name, dtype_of(tensor), shape_of(tensor));
}

bool CheckpointReader::is_transposed(const std::string& name) const {
  return io::is_transposed(checkpoint_->config, name);
}

bool CheckpointReader::is_router(const std::string& name) const { return io::is_router(checkpoint_->config, name); }

std::optional<ExpertStack> CheckpointReader::stack(const std::string& name) const {
  const auto found = checkpoint_->stacks.find(name);
  return found != checkpoint_->stacks.end() ? std::optional(found->second) : std::nullopt;
}

std::optional<LayerScales> CheckpointReader::scales(const std::string& name) const {
  return read_layer(*checkpoint_, name, io::read_scales);
}

InputRounding CheckpointReader::input_rounding(const std::string& name, const std::string& layer) const {
  return read_layer(*checkpoint_, name,
                    [&](const io::StoredLayer& stored) { return io::read_input_rounding(stored, layer); });
}

std::map<std::string, ConstTensor> CheckpointReader::scale_tensors(const std::string& name) const {
  std::map<std::string, ConstTensor> tensors;
  for (const std::string& scale : io::scales_beside(checkpoint_->contents, name)) {
    tensors.emplace(scale, io::dense(about(path(), checkpoint_->contents.tensors.at(scale))));
  }
  return tensors;
}

std::vector<std::string> CheckpointReader::left_out() const {
  return about(path(), [&] { return io::find_companions(*checkpoint_).left_out; });
}

}  // namespace sievemm
