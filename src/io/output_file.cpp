#include "io/output_file.hpp"

#include <fcntl.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <utility>

#include "core/fail.hpp"

namespace sievemm::io {
namespace {

[[noreturn]] void fail_to_write(const std::string& reason = system_reason()) {
  fail("Cannot write it: {}. No file was changed. Make room, or choose another disk.", reason);
}

constexpr const char* kOpenFiles = "/proc/self/fd";

/// A file without a name goes with its process, however that ends. NFS has none, and only /proc can name one later.
int create(const std::filesystem::path& hidden, mode_t permissions) {
  const std::filesystem::path folder = hidden.parent_path() / ".";
  const int unnamed =
      access(kOpenFiles, X_OK) == 0 ? open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, permissions) : -1;
  return unnamed >= 0 ? unnamed : open(hidden.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
}

bool give_name(int file, const std::string& hidden) {
  const std::string open_file = fmt::format("{}/{}", kOpenFiles, file);
  return access(hidden.c_str(), F_OK) == 0 ||
         linkat(AT_FDCWD, open_file.c_str(), AT_FDCWD, hidden.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace

std::string hidden_name() {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}.tmp", kHiddenPrefix, random(), random());
}

OutputFile::OutputFile(Destination destination)
    : destination_(std::move(destination)),
      hidden_path_(std::filesystem::path(destination_.path()).parent_path() / hidden_name()),
      file_(create(hidden_path_, destination_.permissions())) {
  if (file_.number() >= 0) return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EIO) fail_to_write();
  refuse("Cannot create it: {}. Choose a folder that exists and that you may write to.", system_reason());
}

OutputFile::~OutputFile() {
  if (!committed_) unlink(hidden_path_.c_str());
}

void OutputFile::write_at(std::int64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file_.number(), bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_to_write();
    bytes.remove_prefix(written);
    offset += written;
    size_ = std::max(size_, offset);
  }
}

std::int64_t OutputFile::commit() {
  // Without the sync, a power cut could leave the new name on a file whose data never reached the disk.
  if (fdatasync(file_.number()) != 0 || !give_name(file_.number(), hidden_path_)) fail_to_write();
  if (const std::error_code error = destination_.receive(hidden_path_)) fail_to_write(error.message());
  committed_ = true;
  return size_;
}

}  // namespace sievemm::io
