#include "io/destination.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "core/fail.hpp"
#include "io/inputs.hpp"
#include "io/mapped_file.hpp"
#include "io/permissions.hpp"

namespace sievemm::io {
namespace {

namespace fs = std::filesystem;

std::error_code error_of(int result) { return {result == 0 ? 0 : errno, std::generic_category()}; }

mode_t permissions_from(const std::vector<std::string>& inputs, const fs::path& output) {
  require_spared(output, inputs);
  return permissions_in(output.parent_path(), files_read(inputs));
}

bool have_same_bytes(const std::string& first, const std::string& second) {
  try {
    return MappedFile(first).bytes() == MappedFile(second).bytes();
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

Destination::Destination(std::string path, mode_t permissions)
    : path_(std::move(path)), permissions_(permissions & 0666), earlier_(version_of(path_)) {
  std::error_code missing;
  if (!fs::exists(path_, missing)) return;
  if (!fs::is_regular_file(path_, missing)) {
    refuse("It exists and is not a regular file. Choose another name for the output.");
  }
  require_writable(path_);
  permissions_ &= permissions_in(fs::path(path_).parent_path(), {path_});
}

Destination::Destination(const std::string& path, const std::vector<std::string>& inputs)
    : Destination(path, permissions_from(inputs, path)) {}

std::optional<Destination::Version> Destination::version_of(const std::string& path) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0) return std::nullopt;
  return Version{status.st_ino, status.st_mode, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

void Destination::require_unchanged() const {
  if (const std::optional<Version> now = version_of(path_); now && now != earlier_) refuse_newcomer();
}

std::error_code Destination::receive(const std::string& finished) {
  const std::optional<Version> now = version_of(path_);
  std::error_code error = std::make_error_code(std::errc::file_exists);
  if (!now) error = rename_to_free_name(finished, path_);
  // Runs side by side may write one result, and then nothing is lost.
  if (error == std::errc::file_exists && ((now && now == earlier_) || have_same_bytes(finished, path_))) {
    error = error_of(std::rename(finished.c_str(), path_.c_str()));
  }
  if (error == std::errc::file_exists) refuse_newcomer();
  if (!error) earlier_ = version_of(path_);
  return error;
}

void require_writable(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return;
  if ((status.st_mode & 0222) != 0 && faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0) return;
  refuse("It is read-only, with mode {:04o}, so it is left as it is. Make it writable, or choose another name.",
         status.st_mode & 0777);
}

void refuse_newcomer() {
  refuse("It appeared or changed during the run, so it is left as it is. Move it away, or choose another name.");
}

std::error_code rename_to_free_name(const std::string& from, const std::string& to) {
  const std::error_code error = error_of(renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE));
  // NFS lacks the flag, and there the callers' look beforehand has to do.
  return error == std::errc::invalid_argument ? error_of(std::rename(from.c_str(), to.c_str())) : error;
}

}  // namespace sievemm::io
