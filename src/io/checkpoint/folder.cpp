#include "io/checkpoint/folder.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "core/context.hpp"
#include "core/text.hpp"
#include "io/checkpoint/experts.hpp"
#include "io/checkpoint/layers.hpp"
#include "io/checkpoint/scales.hpp"
#include "io/formats/packed.hpp"
#include "io/formats/quantized.hpp"
#include "io/json_text.hpp"
#include "io/tensor_file.hpp"

namespace sievemm::io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderRemedy = "Download or save the checkpoint again.";

using WeightMap = std::map<std::string, std::string>;  // a stored tensor's name -> its file's

/// The index, or the only file. transformers' own names come first, and in its order.
std::string find_entry_file(const std::vector<std::string>& names) {
  for (const char* usual : {kWeightsFile, kIndexFile}) {
    if (std::ranges::binary_search(names, usual)) return usual;
  }
  for (const std::string_view ending : {".safetensors.index.json", ".safetensors"}) {
    std::vector<std::string> found;
    std::ranges::copy_if(names, std::back_inserter(found), [&](const auto& name) { return name.ends_with(ending); });
    if (found.size() == 1 && found[0].find("-of-") == std::string::npos) return found[0];
    if (found.empty()) continue;
    refuse("It has {}, but no {} to say which files make up the model. {}", found[0], kIndexFile, kFolderRemedy);
  }
  if (std::ranges::any_of(names, [](const auto& name) { return name.starts_with("pytorch_model"); })) {
    refuse(
        "Its weights are pytorch_model*.bin, which only Python reads. Load it with sievemm.torch.from_pretrained, or "
        "torch.load, and save it with save_pretrained.");
  }
  refuse("The folder has neither {} nor {}. Name a checkpoint folder, or a file.", kWeightsFile, kIndexFile);
}

std::string shard_name(const std::string& tensor_name, const Json& value) {
  const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
  const std::string file = text.starts_with("./") ? text.substr(2) : text;
  if (!file.ends_with(".safetensors") || file.find_first_of(std::string_view("/\\\0", 3)) != std::string::npos) {
    refuse("It puts the tensor '{}' in '{}', but a shard must be a .safetensors file in the folder itself. {}",
           tensor_name, excerpt(text), kFolderRemedy);
  }
  return file;
}

WeightMap read_index(const fs::path& path, Shards& shards) {
  const Json index = parse_python_object(MappedFile(path).bytes());
  const auto entries = index.find("weight_map");
  if (entries == index.end() || !entries->is_object() || entries->empty()) {
    refuse("It has no \"weight_map\" from tensors to files. {}", kFolderRemedy);
  }
  WeightMap listed;
  std::set<std::string> files;
  for (const auto& item : entries->items()) files.insert(listed[item.key()] = shard_name(item.key(), item.value()));
  shards.files.assign(files.begin(), files.end());
  if (const auto metadata = index.find("metadata"); metadata != index.end() && metadata->is_object()) {
    shards.index_metadata = python_text(*metadata);
  }
  return listed;
}

void join_metadata(Metadata& all, const Metadata& shard) {
  for (const auto& [key, value] : shard) {
    if (all.emplace(key, value).first->second != value && is_own_entry(key)) {
      refuse("Its metadata entry '{}' differs from an earlier shard's. {}", key, kFolderRemedy);
    }
  }
}

/// All shards as one file, since writers split the parts of a weight between them. `homes` gets each tensor's shard.
Safetensors join_shards(const fs::path& folder, const Shards& shards, std::map<std::string, std::size_t>& homes) {
  Safetensors all;
  for (std::size_t i = 0; i < shards.files.size(); ++i) {
    about(shards.files[i], [&] {
      Safetensors shard = read_safetensors(MappedFile(folder / shards.files[i]));
      for (const auto& [tensor_name, tensor] : shard.tensors) {
        if (const auto [home, is_new] = homes.emplace(tensor_name, i); !is_new) {
          refuse("The tensor '{}' is in {} too. {}", tensor_name, shards.files[home->second], kFolderRemedy);
        }
      }
      all.tensors.merge(shard.tensors);
      join_metadata(all.metadata, shard.metadata);
    });
  }
  return all;
}

/// The shard of the tensor itself, or of its largest part.
std::size_t home_of(const std::string& tensor_name, const std::map<std::string, std::size_t>& homes) {
  for (const std::string& stored :
       {layer_of(tensor_name) + ".compressed", tensor_name + ".compressed", tensor_name + "_orig", tensor_name}) {
    if (const auto home = homes.find(stored); home != homes.end()) return home->second;
  }
  return 0;
}

bool is_file(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable);
}

fs::path folder_of(const fs::path& file) { return file.has_parent_path() ? file.parent_path() : "."; }

Config open_config(const fs::path& folder) {
  if (!is_file(folder / kConfigFile)) {
    refuse("The folder has no {}. Put the model's beside the weights, or name one of its files.", kConfigFile);
  }
  return about(kConfigFile, [&] { return read_config(MappedFile(folder / kConfigFile).bytes()); });
}

Quantization open_quantization(const fs::path& folder, const Config& config) {
  const auto* own =
      std::ranges::find_if(kMethodFiles, [&](const MethodFile& file) { return is_file(folder / file.name); });
  const bool has_own_file = config.quantization.empty() && own != kMethodFiles.end();
  return about(has_own_file ? own->name : kConfigFile, [&] {
    Quantization result(has_own_file ? entry_of_file(*own, MappedFile(folder / own->name).bytes())
                                     : config.quantization);
    if (!config.packed) result.require_known();  // whatever was packed can be unpacked
    return result;
  });
}

/// From then on, reading a weight also checks that its scale fits it.
void require_fitting_scales(Contents& contents, const Config& config) {
  for (const std::string& layer : stems_with(contents, ".weight_scale", kWeight)) {
    const std::string weight_name = layer + std::string(kWeight);
    const std::int64_t scales = element_count(shape_of(contents.tensors.at(weight_name + "_scale")()));
    auto& read = contents.tensors.at(weight_name);
    read = [scales, transposed = is_transposed(config, weight_name), make = std::move(read)] {
      StoredTensor weight = make();
      require_fitting_scale(shape_of(weight), transposed, scales);
      return weight;
    };
  }
}

/// A shard that is named alone has its neighbours for company, since its scales may lie there, unless one is missing.
Shards find_shards(const Spec& spec, WeightMap& listed) {
  const bool is_whole = is_folder(spec.path);
  const fs::path folder = is_whole ? fs::path(spec.path) : folder_of(spec.path);
  const std::string named = fs::path(spec.path).filename();
  std::string entry = is_file(folder / kIndexFile) ? kIndexFile : named;
  if (is_whole) entry = find_entry_file(list_folder(folder));
  Shards shards = {.files = {entry}, .index_file = entry.ends_with(".json") ? entry : ""};
  if (!shards.index_file.empty()) listed = about(entry, [&] { return read_index(folder / entry, shards); });
  const auto is_there = [&](const std::string& file) { return is_file(folder / file); };
  if (is_whole || (std::ranges::binary_search(shards.files, named) && std::ranges::all_of(shards.files, is_there))) {
    return shards;
  }
  listed.clear();
  return {.files = {named}, .index_file = ""};
}

}  // namespace

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error); !error && entry != fs::directory_iterator(); entry.increment(error)) {
    if (std::string name = entry->path().filename(); !name.starts_with('.')) names.push_back(std::move(name));
  }
  if (error) refuse("Cannot list the folder: {}. Check the path.", error.message());
  std::ranges::sort(names);
  return names;
}

Contents Checkpoint::selected() const {
  Contents result = contents;
  if (!is_folder(spec.path)) {
    const std::string named = fs::path(spec.path).filename();
    std::erase_if(result.tensors, [&](const auto& entry) { return shards.files[shard_of.at(entry.first)] != named; });
  }
  select_tensor(result, spec.selector);
  return result;
}

bool is_shard(const std::string& path) {
  const fs::path folder = folder_of(path);
  const std::string file = lower_case(fs::path(path).filename().native());
  if (!file.ends_with(".safetensors") || !is_file(path) || !is_file(folder / kConfigFile)) return false;
  if (file.starts_with("model") || file.starts_with("consolidated") || contains(file, "-of-")) return true;
  // Under any other name it must be the only one, and the config that of a model, not of some program.
  const auto is_weights = [](const std::string& name) { return name.ends_with(".safetensors"); };
  return std::ranges::count_if(list_folder(folder), is_weights) == 1 &&
         contains(MappedFile(folder / kConfigFile).bytes(), R"("model_type")");
}

Checkpoint open_checkpoint(const std::string& folder, Safetensors stored) {
  Config config = open_config(folder);
  Quantization quantization = open_quantization(folder, config);
  std::map<std::string, ExpertStack> stacks = find_stacks(config, stored);
  Metadata described = stored.metadata;
  Contents contents = read_tensors(std::move(stored));
  QuantizedLayers quantized = join_quantized_layers(contents, config, quantization);
  for (const auto& [weight_name, entry] : take_entries(described, kQuantizedKeys)) {
    quantized[weight_name] = {[read = contents.tensors.at(weight_name)] { return shape_of(read()); }};
  }
  require_plain_scales(contents);
  require_fitting_scales(contents, config);
  return {{folder, ""}, std::move(config),   std::move(quantization), std::move(stacks),
          {},           std::move(contents), std::move(quantized)};
}

Checkpoint open_checkpoint(const Spec& spec) {
  const fs::path folder = is_folder(spec.path) ? fs::path(spec.path) : folder_of(spec.path);
  WeightMap listed;
  Shards shards = find_shards(spec, listed);
  std::map<std::string, std::size_t> homes;
  Safetensors stored = join_shards(folder, shards, homes);
  for (const auto& [tensor_name, file] : listed) {
    if (const auto home = homes.find(tensor_name); home == homes.end() || shards.files[home->second] != file) {
      refuse("{} puts the tensor '{}' in {}, which does not hold it. {}", shards.index_file, tensor_name, file,
             kFolderRemedy);
    }
  }
  Checkpoint checkpoint = open_checkpoint(folder, std::move(stored));
  checkpoint.spec = spec;
  checkpoint.shards = std::move(shards);
  for (auto& [tensor_name, read] : checkpoint.contents.tensors) {
    std::size_t home = home_of(tensor_name, homes);
    if (const auto layer = checkpoint.quantized.find(tensor_name); layer != checkpoint.quantized.end()) {
      const auto& parts = layer->second.stored;
      for (const auto& part : parts) checkpoint.shard_of[part.first] = home_of(part.first, homes);
      if (!parts.empty()) home = checkpoint.shard_of[parts[0].first];
    }
    checkpoint.shard_of[tensor_name] = home;
    read = [file = checkpoint.shards.files[home], make = std::move(read)] { return about(file, make); };
  }
  return checkpoint;
}

}  // namespace sievemm::io
