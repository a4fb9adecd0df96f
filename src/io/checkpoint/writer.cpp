#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "core/context.hpp"
#include "io/checkpoint/companions.hpp"
#include "io/checkpoint/folder.hpp"
#include "io/checkpoint/quantized/copying.hpp"
#include "io/formats/packed.hpp"
#include "io/inputs.hpp"
#include "io/json_text.hpp"
#include "io/output_folder.hpp"
#include "io/tensor_file.hpp"
#include "sievemm/checkpoint.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm {
namespace {

std::int64_t total_bytes(const io::Pending& pending) {
  std::int64_t bytes = 0;
  for (const io::Declaration& tensor : pending.declarations) bytes += io::bytes_of(tensor.dtype, tensor.shape);
  return bytes;
}

/// The names that transformers gives to `count` shards.
io::Shards usual_shards(std::size_t count) {
  if (count == 1) return {.files = {io::kWeightsFile}, .index_file = ""};
  io::Shards shards = {.files = {}, .index_file = io::kIndexFile};
  for (std::size_t i = 1; i <= count; ++i)
    shards.files.push_back(fmt::format("model-{:05}-of-{:05}.safetensors", i, count));
  return shards;
}

/// The config and the weights in a folder, if it exists. The config comes first.
std::vector<std::string> earlier_checkpoint(const std::string& folder) {
  std::vector<std::string> names = io::is_folder(folder) ? io::list_folder(folder) : std::vector<std::string>();
  std::erase_if(names, [](const std::string& name) {
    const bool is_shard = name.starts_with("model-") &&
                          name.substr(std::min<std::size_t>(11, name.size())).starts_with("-of-") &&
                          name.ends_with(".safetensors");
    return !is_shard && name != io::kWeightsFile && name != io::kIndexFile && name != io::kConfigFile;
  });
  return names;
}

std::vector<std::string> output_folder_of(const io::Checkpoint* source, const std::string& output) {
  if (source == nullptr) return {};
  io::require_spared(output, {source->spec.path});
  return {source->spec.path};
}

}  // namespace

struct CheckpointWriter::State {
  State(std::string folder_path, CheckpointOptions chosen, std::shared_ptr<const io::Checkpoint> original,
        QuantizedOutput output)
      : path(std::move(folder_path)),
        options(std::move(chosen)),
        source(std::move(original)),
        quantized(source, output),
        folder(path, output_folder_of(source.get(), path),
               options.replace ? std::optional(earlier_checkpoint(path)) : std::nullopt) {
    io::require_storable(options.metadata);
    if (options.max_shard_bytes < 1) refuse("max_shard_bytes is {}, and must be 1 or more.", options.max_shard_bytes);
    options.config = about(io::kConfigFile, [&] { return io::read_config(options.config).text; });
    shards.resize(source ? source->shards.files.size() : 1);
  }

  std::vector<io::Pending>& shard_for(const io::Pending& tensors) {
    if (source) {
      const auto home = source->shard_of.find(tensors.name);
      return home != source->shard_of.end() ? shards[home->second] : shards.back();
    }
    if (!shards.back().empty() && last_shard_bytes + total_bytes(tensors) > options.max_shard_bytes) {
      shards.emplace_back();
      last_shard_bytes = 0;
    }
    last_shard_bytes += total_bytes(tensors);
    return shards.back();
  }

  FormKind add_packed(io::Pending tensors) {
    const FormKind form = tensors.packed.value_or(FormKind::dense);
    about(path, [&] { add(std::move(tensors)); });
    return form;
  }

  void add(io::Pending tensors) {
    for (const io::Declaration& tensor : tensors.declarations) {
      if (!names.insert(tensor.name).second) refuse("The name '{}' would stand twice in the checkpoint.", tensor.name);
    }
    checksums |= tensors.packed.has_value();
    packed |= tensors.packed.value_or(FormKind::dense) != FormKind::dense || !tensors.entries.empty();
    version = std::max(version, tensors.version);
    shard_for(tensors).push_back(std::move(tensors));
  }

  void add_quantized(const std::string& name, const Matrix& matrix, std::function<Matrix()> again, bool packs) {
    for (io::Pending& tensors : quantized.tensors_of(name, matrix, std::move(again), packs)) add(std::move(tensors));
  }

  std::string config_text() const {
    std::set<std::string> layers;
    for (const auto& shard : shards) {
      for (const io::Pending& tensors : shard) {
        const bool is_matrix = tensors.declarations.size() > 1 || tensors.declarations[0].shape.size() == 2;
        if (is_matrix && tensors.name.ends_with(io::kWeight)) layers.insert(io::layer_of(tensors.name));
      }
    }
    const std::string text = quantized.config(options.config, std::move(layers));
    return packed ? io::packed_config_text(text, version) : text;
  }

  bool is_outdated(const std::string& companion) const {
    return !quantized.keeps_config() &&
           std::ranges::any_of(io::kMethodFiles, [&](const io::MethodFile& file) { return companion == file.name; });
  }

  /// For a file that is made from these files of the source, or that replaces an earlier checkpoint.
  mode_t permissions_from(std::vector<std::string> files) const {
    if (!source) files = earlier_checkpoint(path);
    for (std::string& file : files) file = std::filesystem::path(source ? source->spec.path : path) / file;
    return folder.permissions_from(files);
  }

  std::int64_t write_shard(const std::string& name, const std::vector<io::Pending>& tensors, mode_t permissions) const {
    io::OutputFile file(folder.place(name, permissions));
    io::write_tensors(file, tensors, options.metadata, checksums, version);
    return file.commit();
  }

  std::string index_text(const io::Shards& layout) const {
    io::Json index = {{"metadata", io::parse_python_object(layout.index_metadata)}};
    std::int64_t bytes = 0;
    for (std::size_t i = 0; i < shards.size(); ++i) {
      for (const io::Pending& tensors : shards[i]) {
        bytes += total_bytes(tensors);
        for (const io::Declaration& tensor : tensors.declarations) index["weight_map"][tensor.name] = layout.files[i];
      }
    }
    index["metadata"]["total_size"] = bytes;
    return io::python_text(index);
  }

  std::int64_t commit() {
    if (names.empty()) refuse("A checkpoint holds at least one tensor, and there is none.");
    std::vector<std::string> tensor_names;
    for (const auto& shard : shards)
      std::ranges::transform(shard, std::back_inserter(tensor_names), &io::Pending::name);
    io::require_read_back(tensor_names);
    std::int64_t bytes = folder.write(io::kConfigFile, config_text(), permissions_from({io::kConfigFile}));
    for (const std::string& name : source ? io::find_companions(*source).copied : std::vector<std::string>()) {
      if (!is_outdated(name)) bytes += folder.copy(name, source->spec.path);
    }
    const io::Shards layout = source ? source->shards : usual_shards(shards.size());
    const mode_t permissions = permissions_from(layout.files);  // a weight's parts may come from any shard
    for (std::size_t i = 0; i < shards.size(); ++i) {
      if (shards[i].empty()) continue;
      bytes += about(layout.files[i], [&] { return write_shard(layout.files[i], shards[i], permissions); });
    }
    if (!layout.index_file.empty()) {
      bytes += folder.write(layout.index_file, index_text(layout), permissions_from({layout.index_file}));
    }
    folder.commit(options.replace ? earlier_checkpoint(path) : std::vector<std::string>(), io::kConfigFile);
    return bytes;
  }

  std::string path;
  CheckpointOptions options;
  std::shared_ptr<const io::Checkpoint> source;  ///< may be null
  io::QuantizedCopy quantized;
  io::OutputFolder folder;
  std::vector<std::vector<io::Pending>> shards;
  std::int64_t last_shard_bytes = 0;
  std::set<std::string> names;
  bool checksums = false;
  bool packed = false;  ///< whether any matrix is in a form of sievemm's own
  int version = 1;
};

CheckpointWriter::CheckpointWriter(const std::string& folder, CheckpointOptions options)
    : state_(about(folder, [&] {
        return std::make_unique<State>(folder, std::move(options), nullptr, QuantizedOutput::as_stored);
      })) {}

CheckpointWriter::CheckpointWriter(const std::string& folder, const CheckpointReader& source, QuantizedOutput quantized)
    : state_(about(folder, [&] {
        return std::make_unique<State>(folder, CheckpointOptions{source.config(), source.metadata()},
                                       source.checkpoint_, quantized);
      })) {}

CheckpointWriter::~CheckpointWriter() = default;

void CheckpointWriter::add(const std::string& name, DType dtype, const Shape& shape,
                           std::function<ConstTensor()> make) {
  about(state_->path, [&] { state_->add(io::plain_tensor({name, dtype, shape}, std::move(make))); });
}

FormKind CheckpointWriter::add_packed(const std::string& name, const Matrix& matrix, std::function<Matrix()> again) {
  if (is_quantized(matrix)) {
    about(state_->path, [&] { state_->add_quantized(name, matrix, std::move(again), true); });
    return FormKind::quantized;
  }
  return state_->add_packed(io::checkpoint_matrix(name, matrix, std::move(again)));
}

FormKind CheckpointWriter::add_packed_stack(const std::string& name, const ConstTensor& stack,
                                            std::function<ConstTensor()> again) {
  return state_->add_packed(io::with_placeholder(io::pack_stack(name, stack, std::move(again))));
}

void CheckpointWriter::add_quantized(const std::string& name, const Matrix& matrix, std::function<Matrix()> again) {
  about(state_->path, [&] { state_->add_quantized(name, matrix, std::move(again), false); });
}

std::int64_t CheckpointWriter::commit() {
  return about(state_->path, [&] { return state_->commit(); });
}

}  // namespace sievemm
