#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cuda/nvrtc.hpp"

namespace sievemm::gpu {

/// Compiled kernels on disk, shared by any number of threads and processes. The cache only saves time, so nothing here
/// is an error: a damaged entry is a miss, and a folder that can't be written stays empty.
class CubinCache {
 public:
  /// An empty path turns the cache off.
  explicit CubinCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// $SIEVEMM_CACHE_DIR, else $XDG_CACHE_HOME/sievemm, else ~/.cache/sievemm.
  static std::filesystem::path default_folder();

  /// `key` is one line that holds all that the cubin depends on.
  std::optional<Cubin> find(const std::string& key) const;
  void store(const std::string& key, const Cubin& cubin) const;

 private:
  std::filesystem::path file_of(const std::string& key) const;

  std::filesystem::path folder_;
};

}  // namespace sievemm::gpu
