// The folder that `sievemm precompile` fills, and from which a machine without NVRTC takes its kernels.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cuda/jit/compiler.hpp"
#include "sievemm/error.hpp"

namespace sievemm::gpu {

/// It has a folder for each architecture. An entry serves whichever NVRTC made it, but only this version's sources.
class PrecompiledFolder {
 public:
  struct Stock {
    std::string arch;
    int kernels = 0;
    int unusable = 0;  ///< damaged, or from other sources
  };

  /// With an empty path it holds nothing.
  explicit PrecompiledFolder(std::filesystem::path path) : path_(std::move(path)) {}
  /// $SIEVEMM_PRECOMPILED_DIR.
  static PrecompiledFolder in_use();

  std::optional<Cubin> find(const KernelSource& source, const std::string& arch) const;
  /// Whether it has any usable kernel for this architecture.
  bool serves(const std::string& arch) const;
  /// Reads every entry.
  std::vector<Stock> stock() const;

  /// These throw SystemError if the folder can't be written.
  void require_writable(const std::string& arch) const;
  void store(const KernelSource& source, const std::string& arch, const Cubin& cubin) const;

  /// The shell command that fills it for this architecture.
  std::string command_for(const std::string& arch) const;
  const std::filesystem::path& path() const { return path_; }

 private:
  KeyedFiles entries(const std::string& arch) const;

  std::filesystem::path path_;
};

/// A kernel that is not in the folder, on a machine that can't compile it.
class MissingKernel : public SystemError {
 public:
  MissingKernel(std::string cause, std::string command);

  /// The same, with more flags on its command.
  MissingKernel with_flags(const std::string& flags) const { return {cause_, command_ + flags}; }

 private:
  std::string cause_;
  std::string command_;
};

/// From the folder, else from the cache, else from NVRTC.
Cubin obtain_cubin(const KernelSource& source, const std::string& arch, const PrecompiledFolder& folder,
                   const CubinCache& cache);

/// Why neither the folder nor NVRTC can give kernels for this architecture, with a remedy; empty if one can.
std::string why_no_kernels(const std::string& arch, const PrecompiledFolder& folder, const CubinCache& cache);

}  // namespace sievemm::gpu
