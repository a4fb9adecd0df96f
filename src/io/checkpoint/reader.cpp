#include <algorithm>

#include "core/allocation.hpp"
#include "core/context.hpp"
#include "io/checkpoint/companions.hpp"
#include "io/checkpoint/experts.hpp"
#include "io/checkpoint/folder.hpp"
#include "io/checkpoint/layers.hpp"
#include "io/checkpoint/scales.hpp"
#include "sievemm/checkpoint.hpp"
#include "sievemm/quantize.hpp"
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

bool is_stored_transposed(const io::Checkpoint& checkpoint, const std::string& name) {
  return io::is_transposed(checkpoint.config, name) && !checkpoint.quantized.contains(name);
}

/// As it is stored.
Shape quantized_shape(const io::Checkpoint& checkpoint, const std::string& name) {
  return about(fmt::format("{}: tensor '{}'", checkpoint.spec.path, name), checkpoint.quantized.at(name).shape);
}

/// `rows` has a matrix or a stack of that shape.
Tensor each_transposed(const Tensor& rows, Shape shape) {
  const std::int64_t height = shape[shape.size() - 2];
  const std::int64_t width = shape.back();
  std::swap(shape.back(), shape[shape.size() - 2]);
  const Tensor result = uninitialized(rows.dtype, shape);
  const std::int64_t bytes = byte_size(rows.dtype, height * width);
  for (std::int64_t at = 0; at < byte_size(rows.dtype, rows.size()); at += bytes) {
    const Tensor one = convert(TensorView(rows.as<char>() + at, rows.dtype, {height, width}).transposed(), rows.dtype);
    std::copy_n(one.as<char>(), bytes, result.as<char>() + at);
  }
  return result;
}

template <class Read>
auto read_layer(const io::Checkpoint& checkpoint, const std::string& name, const Read& read) {
  return about(fmt::format("{}: tensor '{}'", checkpoint.spec.path, name), [&] {
    return read({checkpoint.contents, checkpoint.quantization, name, is_stored_transposed(checkpoint, name),
                 checkpoint.quantized.contains(name)});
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

bool CheckpointReader::is_transposed(const std::string& name) const { return is_stored_transposed(*checkpoint_, name); }

bool CheckpointReader::is_transposed_in_model(const std::string& name) const {
  if (is_quantized(name) && quantized_shape(*checkpoint_, name).size() == 3) {
    return !metadata().contains(std::string(io::kUntransposedKeys) + name);
  }
  return io::is_transposed(checkpoint_->config, name);
}

bool CheckpointReader::is_router(const std::string& name) const { return io::is_router(checkpoint_->config, name); }

std::optional<ExpertStack> CheckpointReader::stack(const std::string& name) const {
  if (is_quantized(name)) {
    const Shape shape = quantized_shape(*checkpoint_, name);
    return shape.size() == 3 ? std::optional(ExpertStack{shape[0]}) : std::nullopt;
  }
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

std::optional<ConstTensor> CheckpointReader::input_scale(const std::string& name) const {
  return read_layer(*checkpoint_, name, io::read_input_scale);
}

bool CheckpointReader::is_quantized(const std::string& name) const { return checkpoint_->quantized.contains(name); }

std::map<std::string, ConstTensor> CheckpointReader::stored_tensors(const std::string& name) const {
  std::map<std::string, ConstTensor> tensors;
  if (!is_quantized(name)) return tensors;
  for (const auto& [part, make] : checkpoint_->quantized.at(name).stored) {
    tensors.emplace(part, io::dense(about(path(), make)));
  }
  return tensors;
}

Shape CheckpointReader::real_shape(const std::string& name) const {
  if (!is_quantized(name)) return shape_of(read(name));
  Shape shape = quantized_shape(*checkpoint_, name);
  if (is_transposed_in_model(name)) std::swap(shape.back(), shape[shape.size() - 2]);
  return shape;
}

Tensor CheckpointReader::real_values(const std::string& name, DType dtype) const {
  const StoredTensor tensor = read(name);
  const std::optional<LayerScales> factors = scales(name);
  return about(fmt::format("{}: tensor '{}'", path(), name), [&] {
    if (factors) return io::times_scales(io::dense(tensor), factors->weight, is_transposed(name), dtype);
    if (!is_quantized(name)) return convert(io::dense(tensor), dtype);
    const Tensor rows = dequantize(std::get<Matrix>(tensor), dtype);
    const Shape shape = shape_of(tensor);
    return is_transposed_in_model(name) ? each_transposed(rows, shape) : Tensor({rows.data, dtype, shape}, rows.owner);
  });
}

std::optional<DType> CheckpointReader::model_dtype() const { return checkpoint_->config.dtype; }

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
