#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

namespace sievemm::io {

/// The name that an output file will take, and what that name held when the run began. Only that may be replaced.
class Destination {
 public:
  /// Refuses an earlier file that is read-only or not a regular one.
  Destination(std::string path, mode_t permissions);
  /// Also refuses to replace any of the `inputs`, and is no more open than they are.
  Destination(const std::string& path, const std::vector<std::string>& inputs);

  const std::string& path() const { return path_; }
  /// None that the earlier file lacked. The umask applies too.
  mode_t permissions() const { return permissions_; }

  /// Refuses a file that has appeared or changed meanwhile.
  void require_unchanged() const;
  /// Gives `finished` the name. A later call may replace it again.
  std::error_code receive(const std::string& finished);

 private:
  struct Version {
    ino_t inode;
    mode_t mode;
    std::int64_t size, seconds, nanoseconds;
    bool operator==(const Version&) const = default;
  };

  static std::optional<Version> version_of(const std::string& path);

  std::string path_;
  mode_t permissions_;
  std::optional<Version> earlier_;
};

/// Refuses a file or folder that may not be written. Its mode counts even for root.
void require_writable(const std::string& path);

[[noreturn]] void refuse_newcomer();

/// Fails with `file_exists` where rename() would replace something.
std::error_code rename_to_free_name(const std::string& from, const std::string& to);

}  // namespace sievemm::io
