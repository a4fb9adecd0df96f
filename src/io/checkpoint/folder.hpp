#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "io/checkpoint/config.hpp"
#include "io/checkpoint/quantization.hpp"
#include "io/checkpoint/quantized/joining.hpp"
#include "io/contents.hpp"
#include "io/format.hpp"
#include "io/formats/safetensors.hpp"

namespace sievemm::io {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kIndexFile = "model.safetensors.index.json";

/// The files that hold a checkpoint's tensors.
struct Shards {
  std::vector<std::string> files;
  std::string index_file;             ///< empty without an index
  std::string index_metadata = "{}";  ///< a JSON object
};

struct Checkpoint {
  Spec spec;  ///< of the folder, or of one shard
  Config config;
  Quantization quantization;
  std::map<std::string, ExpertStack> stacks;
  Shards shards;
  Contents contents;                                 ///< of all shards
  QuantizedLayers quantized;                         ///< among the contents
  std::map<std::string, std::size_t> shard_of = {};  ///< for each of the contents and parts, a place in shards.files

  /// The tensors that `spec` names.
  Contents selected() const;
};

/// Whether it is a safetensors file of the checkpoint whose config lies beside it.
bool is_shard(const std::string& path);

Checkpoint open_checkpoint(const Spec& spec);
/// With these tensors in place of those in the folder's shards.
Checkpoint open_checkpoint(const std::string& folder, Safetensors stored);

/// The names in a folder, sorted, without hidden ones.
std::vector<std::string> list_folder(const std::string& path);

}  // namespace sievemm::io
