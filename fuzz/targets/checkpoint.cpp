// An input is an index, a NUL, and a config.json. The shards are fixed, and one lies outside the folder.
#include <nlohmann/json.hpp>

#include "harness.hpp"
#include "io/checkpoint/folder.hpp"
#include "io/formats/safetensors.hpp"
#include "io/json_text.hpp"
#include "reading.hpp"

namespace sievemm::fuzz {
namespace {

namespace fs = std::filesystem;

void write_shard(const char* file, const char* tensor_name, const Metadata& metadata = {}) {
  write_file(file, io::lay_out_safetensors({{tensor_name, DType::u8, {2, 2}}}, metadata).header + "data");
}

fs::path folder_with_shards() {
  fs::create_directory(scratch_folder() / "model");
  write_shard("model/a.safetensors", "a", {{"format", "pt"}});
  write_shard("model/b.safetensors", "b_orig", {{"format", "np"}});
  write_shard("model/c.safetensors", "b_mask");
  write_shard("model/d.safetensors", "a");
  write_shard("out.safetensors", "out");
  return scratch_folder() / "model";
}

/// A command must be able to read the config and the index that it writes.
void require_rewritable(const io::Checkpoint& checkpoint) {
  try {
    io::parse_python_object(checkpoint.shards.index_metadata);
    io::read_config(checkpoint.config.text);
    io::read_config(io::packed_config_text(checkpoint.config.text));
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    require(message.starts_with("Rewritten"), fmt::format("what is written reads back, but: {}", message));
  }
}

}  // namespace

void run(std::string_view input) {
  static const fs::path folder = folder_with_shards();
  write_file(folder / io::kIndexFile, take_until(input, '\0'));
  write_file(folder / io::kConfigFile, input);
  const io::Checkpoint checkpoint = io::open_checkpoint({folder, ""});
  for (const std::string& shard : checkpoint.shards.files) {
    require(fs::canonical(folder / shard).parent_path() == fs::canonical(folder), "a shard lies in the folder");
  }
  require_rewritable(checkpoint);
  use_each(checkpoint.contents);
  checkpoint.quantization.inputs_of({"model.layers.0.mlp.up_proj"});
}

}  // namespace sievemm::fuzz
