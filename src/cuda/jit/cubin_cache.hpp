#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cuda/jit/keyed_files.hpp"
#include "cuda/jit/nvrtc.hpp"

namespace sievemm::gpu {

struct CompilerIdentity {
  std::string version;
  std::string path;
  std::string capabilities;  ///< those that it compiles for, such as "80,86,90"

  bool knows(int compute_capability) const;
};

/// Compiled kernels on disk, shared by any number of threads and processes. The cache only saves time, so nothing here
/// is an error: a damaged entry is a miss, and a folder that can't be written stays empty.
class CubinCache {
 public:
  /// An empty path turns the cache off.
  explicit CubinCache(const std::filesystem::path& folder = default_folder())
      : kernels_(folder, ".kernel"), compilers_(folder, ".compiler") {}

  /// $SIEVEMM_CACHE_DIR, else $XDG_CACHE_HOME/sievemm, else ~/.cache/sievemm.
  static std::filesystem::path default_folder();

  /// `key` is one line that holds all that the cubin depends on.
  std::optional<Cubin> find(const std::string& key) const;
  void store(const std::string& key, const Cubin& cubin) const;

  /// The NVRTC that this program last found, if its file is unchanged; else load_compiler(). It saves a process that
  /// compiles nothing from loading 100 MB.
  CompilerIdentity compiler() const;
  /// Loads NVRTC and remembers it. Throws SystemError where there is none.
  CompilerIdentity load_compiler() const;

 private:
  KeyedFiles kernels_;
  KeyedFiles compilers_;
};

/// A cubin as it is stored: its mangled name on a line, then its image.
std::string to_bytes(const Cubin& cubin);
Cubin cubin_from(std::string_view bytes);

}  // namespace sievemm::gpu
