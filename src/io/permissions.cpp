#include "io/permissions.hpp"

#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

namespace sievemm::io {
namespace {

namespace fs = std::filesystem;

bool has_acl(const fs::path& path, const char* kind) { return getxattr(path.c_str(), kind, nullptr, 0) > 0; }

/// Whom the group's bits of a new entry apply to. Empty if an ACL gives them to others too.
std::optional<gid_t> group_in(const fs::path& folder) {
  struct stat status = {};
  if (stat(folder.c_str(), &status) != 0 || has_acl(folder, "system.posix_acl_default")) return std::nullopt;
  return (status.st_mode & S_ISGID) != 0 ? status.st_gid : getegid();
}

/// What `path` grants to the members of `group` and to everyone else.
mode_t granted_by(const fs::path& path, std::optional<gid_t> group) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return 0;
  if (status.st_gid == group && !has_acl(path, "system.posix_acl_access")) return status.st_mode & 077;
  // Anyone may be in its own group or outside it, so only what both have is certain.
  const mode_t common = status.st_mode & status.st_mode >> 3 & 07;
  return common << 3 | common;
}

/// A folder grants all that is in it, or nothing.
mode_t through_folder(mode_t granted) {
  return ((granted & S_IXGRP) != 0 ? S_IRWXG : 0) | ((granted & S_IXOTH) != 0 ? S_IRWXO : 0);
}

bool is_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

mode_t permissions_in(const fs::path& folder, const std::vector<std::string>& sources) {
  std::error_code missing;
  const fs::path place = fs::canonical(fs::path(".") / folder, missing);
  const std::optional<gid_t> group = group_in(place);
  mode_t granted = 077;
  for (const std::string& source : sources) {
    const fs::path real = fs::canonical(source, missing);
    if (missing) continue;
    granted &= granted_by(real, group);
    // The folders that the two have in common guard the output as well.
    for (fs::path above = real.parent_path(); above.has_relative_path() && !is_within(place, above);
         above = above.parent_path()) {
      granted &= through_folder(granted_by(above, group));
    }
  }
  return S_IRWXU | granted;
}

}  // namespace sievemm::io
