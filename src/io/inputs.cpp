#include "io/inputs.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/fail.hpp"
#include "io/checkpoint/folder.hpp"
#include "io/format.hpp"

namespace sievemm::io {
namespace {

namespace fs = std::filesystem;

/// What says how to read a shard, even one that is named alone.
constexpr std::array kDescriptions = {kConfigFile, kMethodFiles[0].name, kMethodFiles[1].name, kMethodFiles[2].name,
                                      kIndexFile};

bool is_there(const fs::path& path) {
  std::error_code missing;
  return fs::exists(fs::symlink_status(path, missing));
}

/// By its name, which may lead through a link to a subfolder that lies elsewhere.
bool is_named_within(const fs::path& file, const fs::path& folder) {
  for (fs::path above = fs::absolute(file).lexically_normal(); above.has_relative_path();) {
    above = above.parent_path();
    if (same_file(above, folder)) return true;
  }
  return false;
}

/// A file may lie elsewhere and be linked, as in the Hub's cache.
bool is_linked_within(const fs::path& file, const fs::path& folder) {
  std::error_code unlisted;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, unlisted);
  for (; !unlisted && entry != fs::end(entry); entry.increment(unlisted)) {
    if (same_file(file, entry->path())) return true;
  }
  return false;
}

bool damages_checkpoint(const fs::path& output, const fs::path& folder) {
  if (!is_there(folder / kConfigFile) || is_folder(output)) return false;
  if (is_there(output)) return is_named_within(output, folder) || is_linked_within(output, folder);
  // A new file of these names would change what is read.
  const bool is_sought = output.filename() == kWeightsFile || std::ranges::count(kDescriptions, output.filename()) > 0;
  return is_sought && same_file(fs::absolute(output).parent_path(), folder);
}

}  // namespace

bool same_file(const std::string& first, const std::string& second) {
  std::error_code missing;
  return fs::equivalent(first, second, missing);
}

void require_spared(const std::string& output, const std::vector<std::string>& inputs) {
  const auto is_output = [&](const std::string& file) { return same_file(output, file); };
  for (const std::string& input : inputs) {
    const std::string path = parse_spec(input).path;
    const bool damages = is_folder(path) ? is_output(path) || damages_checkpoint(output, path)
                                         : std::ranges::any_of(files_read({path}), is_output);
    if (!damages) continue;
    refuse(
        "The output would replace the input {}, or a file that belongs to it. No output may replace an input, so "
        "choose another name.",
        path);
  }
}

std::vector<std::string> files_read(const std::vector<std::string>& inputs) {
  std::vector<std::string> files;
  for (const std::string& input : inputs) {
    const fs::path path = parse_spec(input).path;
    const bool is_checkpoint = is_folder(path);
    const fs::path folder = is_checkpoint ? path : fs::absolute(path).parent_path();
    if (!is_checkpoint) files.push_back(path);
    // A shard that is named alone finds its scales in the others.
    for (const std::string& name : is_checkpoint || is_shard(path) ? list_folder(folder) : std::vector<std::string>()) {
      if (known_format(name) == Format::safetensors && (is_checkpoint || is_shard(folder / name))) {
        files.push_back(folder / name);
      }
    }
    if (!is_checkpoint && known_format(path) != Format::safetensors) continue;
    for (const char* name : kDescriptions) files.push_back(folder / name);
  }
  return files;
}

}  // namespace sievemm::io
