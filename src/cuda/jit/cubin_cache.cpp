#include "cuda/jit/cubin_cache.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/log.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::gpu {
namespace {

namespace fs = std::filesystem;

/// All that decides which library is taken. A program may have a search path of its own.
std::string search_key() {
  std::error_code unknown;
  std::string search = fs::read_symlink("/proc/self/exe", unknown).string() + '\n' + environment("LD_LIBRARY_PATH");
  for (const std::string& candidate : nvrtc_candidates()) search += '\n' + candidate;
  if (const auto cuda = driver_version()) search += fmt::format("\n{}", cuda->first);
  return digest(search);
}

/// Differs once the library is replaced or removed.
std::string note_on(const CompilerIdentity& compiler) {
  std::error_code gone;
  return fmt::format("{}\n{}\n{}\n{} {}\n", compiler.version, compiler.path, compiler.capabilities,
                     fs::file_size(compiler.path, gone),
                     fs::last_write_time(compiler.path, gone).time_since_epoch().count());
}

}  // namespace

bool CompilerIdentity::knows(int compute_capability) const {
  return std::ranges::count(split(capabilities, ','), std::to_string(compute_capability)) > 0;
}

std::string to_bytes(const Cubin& cubin) { return cubin.entry + '\n' + cubin.image; }

Cubin cubin_from(std::string_view bytes) {
  const std::size_t end = bytes.find('\n');
  return {std::string(bytes.substr(0, end)), std::string(bytes.substr(end + 1))};
}

fs::path CubinCache::default_folder() {
  if (std::string chosen = environment("SIEVEMM_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string caches = environment("XDG_CACHE_HOME"); !caches.empty()) return caches + "/sievemm";
  if (const std::string home = environment("HOME"); !home.empty()) return home + "/.cache/sievemm";
  return {};
}

std::optional<Cubin> CubinCache::find(const std::string& key) const {
  const std::optional<std::string> bytes = kernels_.find(key);
  return bytes ? std::optional(cubin_from(*bytes)) : std::nullopt;
}

void CubinCache::store(const std::string& key, const Cubin& cubin) const {
  if (kernels_.store(key, to_bytes(cubin))) {
    log_info("the kernel cache {} can't be written; kernels will be compiled in every process",
             kernels_.folder().string());
  }
}

CompilerIdentity CubinCache::compiler() const {
  const std::string note = compilers_.find(search_key()).value_or("");
  if (const std::vector<std::string_view> lines = split(note, '\n'); lines.size() > 2) {
    CompilerIdentity remembered{std::string(lines[0]), std::string(lines[1]), std::string(lines[2])};
    if (note == note_on(remembered)) return remembered;
  }
  return load_compiler();
}

CompilerIdentity CubinCache::load_compiler() const {
  CompilerIdentity loaded{nvrtc_version(), nvrtc_path(), fmt::format("{}", fmt::join(nvrtc_capabilities(), ","))};
  if (compilers_.store(search_key(), note_on(loaded))) log_debug("NVRTC will be loaded in every process");
  return loaded;
}

}  // namespace sievemm::gpu
