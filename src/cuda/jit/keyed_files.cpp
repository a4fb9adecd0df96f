// A file is two lines and the value: the checksum of all that follows it, and the key.
#include "cuda/jit/keyed_files.hpp"

#include <cerrno>
#include <fstream>
#include <random>
#include <sstream>

#include "core/checksum.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"

namespace sievemm::gpu {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMaxBytes = 64 << 20;

/// The key's line and the value.
std::optional<std::string> checked_body(const fs::path& path) {
  // All but a regular file get the largest size, so a pipe is never waited for.
  if (std::error_code irregular; fs::file_size(path, irregular) > kMaxBytes) return std::nullopt;
  std::ifstream file(path, std::ios::binary);
  std::string stored_digest;
  std::ostringstream rest;
  if (!std::getline(file, stored_digest) || !(rest << file.rdbuf())) return std::nullopt;
  std::string body = std::move(rest).str();
  if (digest(body) != stored_digest) return std::nullopt;
  return body;
}

fs::path draft_in(const fs::path& folder) {
  std::random_device random;
  return folder / fmt::format("{:08x}{:08x}.draft", random(), random());
}

std::error_code write_text(const fs::path& path, const std::string& text) {
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (error) return error;
  std::ofstream file(path, std::ios::binary);
  if (file << text) file.close();
  return file ? std::error_code() : std::error_code(errno, std::generic_category());
}

}  // namespace

std::string digest(const std::string& text) { return fmt::format("{:016x}", checksum(text.data(), text.size())); }

fs::path KeyedFiles::file_of(const std::string& key) const { return folder_ / (digest(key) + extension_); }

std::optional<std::string> KeyedFiles::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  const fs::path file = file_of(key);
  if (std::error_code unreachable; !fs::exists(file, unreachable)) return std::nullopt;
  if (const auto body = checked_body(file); body && body->starts_with(key + '\n')) return body->substr(key.size() + 1);
  log_info("{} is damaged or unreadable, and is ignored", file.string());
  return std::nullopt;
}

std::error_code KeyedFiles::store(const std::string& key, const std::string& value) const {
  if (folder_.empty()) return std::make_error_code(std::errc::no_such_file_or_directory);
  const fs::path draft = draft_in(folder_);
  const std::string body = key + '\n' + value;
  std::error_code error = write_text(draft, digest(body) + '\n' + body);
  if (!error) fs::rename(draft, file_of(key), error);
  if (std::error_code ignored; error) fs::remove(draft, ignored);
  return error;
}

void KeyedFiles::require_writable(const std::string& remedy) const {
  if (folder_.empty()) fail("There is no folder to write to. {}", remedy);
  const fs::path draft = draft_in(folder_);
  const std::error_code error = write_text(draft, "\n");
  std::error_code ignored;
  fs::remove(draft, ignored);
  if (error) fail("Cannot write to {}: {}. {}", folder_.string(), error.message(), remedy);
}

std::vector<fs::path> KeyedFiles::files() const {
  std::vector<fs::path> found;
  std::error_code unlisted;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, unlisted)) {
    if (entry.path().extension() == extension_) found.push_back(entry.path());
  }
  return found;
}

std::optional<std::string> KeyedFiles::value_in(const fs::path& file) {
  const std::optional<std::string> body = checked_body(file);
  if (!body) return std::nullopt;
  return body->substr(body->find('\n') + 1);
}

}  // namespace sievemm::gpu
