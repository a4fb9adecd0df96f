#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

namespace sievemm::gpu {

/// A folder with a file for each key, shared by any number of threads and processes. A file has a checksum and appears
/// by rename, so a reader gets a whole value or none.
class KeyedFiles {
 public:
  /// With an empty path it holds nothing and keeps nothing.
  KeyedFiles(std::filesystem::path folder, std::string extension)
      : folder_(std::move(folder)), extension_(std::move(extension)) {}

  /// `key` is one line. A damaged file is a miss, with a line in the log.
  std::optional<std::string> find(const std::string& key) const;
  /// Makes the folder if need be. Returns what went wrong.
  std::error_code store(const std::string& key, const std::string& value) const;
  /// Throws SystemError unless store() would work. `remedy` ends the message.
  void require_writable(const std::string& remedy) const;

  /// None if the folder can't be listed.
  std::vector<std::filesystem::path> files() const;
  /// Empty if the file is damaged.
  static std::optional<std::string> value_in(const std::filesystem::path& file);

  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path file_of(const std::string& key) const;

  std::filesystem::path folder_;
  std::string extension_;
};

/// The checksum of a text, in hexadecimal.
std::string digest(const std::string& text);

}  // namespace sievemm::gpu
