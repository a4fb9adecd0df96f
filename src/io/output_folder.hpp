#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/destination.hpp"

namespace sievemm::io {

/// A folder that appears whole or not at all. It is filled under a hidden name, then renamed. A folder that exists
/// may be a mount point or someone's working directory, so it stays, and the files are moved into it.
class OutputFolder {
 public:
  /// A new folder is no more open than `sources`. One that exists must be empty, unless `replaced` names its files
  /// that are to go.
  OutputFolder(const std::string& path, const std::vector<std::string>& sources,
               const std::optional<std::vector<std::string>>& replaced);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  /// Removes what was not committed.
  ~OutputFolder();

  /// The hidden folder, for a program that writes the files itself.
  const std::filesystem::path& staging() const { return hidden_; }
  /// For a file that is no more open than `sources`.
  mode_t permissions_from(const std::vector<std::string>& sources) const;
  /// Where to write the file of that name.
  Destination place(const std::string& name, mode_t permissions) const { return {hidden_ / name, permissions}; }
  /// Both return the file's size.
  std::int64_t write(const std::string& name, std::string_view bytes, mode_t permissions) const;
  /// Copies the file `name` below `source`. It and its subfolders are no more open than they are there.
  std::int64_t copy(const std::string& name, const std::filesystem::path& source) const;

  /// In a folder that existed, `obsolete` leaves first and the file `last` arrives last. So a reader that needs
  /// that file never sees a mixture. Nothing is deleted until all has arrived, and a failure puts everything back.
  /// Refuses to go on if another program has written there meanwhile.
  void commit(const std::vector<std::string>& obsolete, const std::string& last);

 private:
  void require_unchanged(const std::vector<std::string>& obsolete) const;

  std::filesystem::path path_;
  bool existed_;
  std::filesystem::path hidden_;
  bool may_hold_files_;
  std::map<std::string, Destination> replaced_;
};

}  // namespace sievemm::io
