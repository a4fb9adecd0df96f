// An entry is three lines and the image: the checksum of all that follows it, the key, and the kernel's mangled name.
#include "cuda/cubin_cache.hpp"

#include <fstream>
#include <iterator>
#include <random>

#include "core/checksum.hpp"
#include "core/log.hpp"
#include "core/text.hpp"

namespace sievemm::gpu {
namespace {

std::string digest(const std::string& text) { return fmt::format("{:016x}", checksum(text.data(), text.size())); }

std::string body_of(const std::string& key, const Cubin& cubin) {
  return key + '\n' + cubin.entry + '\n' + cubin.image;
}

}  // namespace

std::filesystem::path CubinCache::default_folder() {
  if (std::string chosen = environment("SIEVEMM_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string caches = environment("XDG_CACHE_HOME"); !caches.empty()) return caches + "/sievemm";
  if (const std::string home = environment("HOME"); !home.empty()) return home + "/.cache/sievemm";
  return {};
}

std::filesystem::path CubinCache::file_of(const std::string& key) const { return folder_ / (digest(key) + ".kernel"); }

std::optional<Cubin> CubinCache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  std::ifstream file(file_of(key), std::ios::binary);
  std::string stored_digest;
  std::string stored_key;
  Cubin cubin;
  if (!std::getline(file, stored_digest) || !std::getline(file, stored_key) || !std::getline(file, cubin.entry)) {
    return std::nullopt;
  }
  cubin.image.assign(std::istreambuf_iterator<char>(file), {});
  if (stored_key == key && stored_digest == digest(body_of(key, cubin))) return cubin;
  log_info("the cache entry {} is damaged and will be rebuilt", file_of(key).string());
  return std::nullopt;
}

void CubinCache::store(const std::string& key, const Cubin& cubin) const {
  if (folder_.empty()) return;
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  const std::filesystem::path draft = folder_ / fmt::format("{}.{:08x}.draft", digest(key), std::random_device{}());
  const std::string body = body_of(key, cubin);
  std::ofstream file(draft, std::ios::binary);
  file << digest(body) << '\n' << body;
  file.close();
  if (file) std::filesystem::rename(draft, file_of(key), error);
  if (!file || error) {
    log_info("the kernel cache {} can't be written; kernels will be compiled in every process", folder_.string());
    std::filesystem::remove(draft, error);
  }
}

}  // namespace sievemm::gpu
