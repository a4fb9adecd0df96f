#pragma once

#include <string>

#include "cuda/jit/cubin_cache.hpp"
#include "cuda/jit/nvrtc.hpp"

namespace sievemm::gpu {

/// Names one kernel in the embedded headers. All parts are made from numbers and types, never from a user's text.
struct KernelSource {
  std::string header;  ///< such as "cuda/layouts/dense/sm90.cuh"
  std::string kernel;  ///< a `__global__` function with its template arguments, such as "sievemm::kernels::copy<2>"
  std::string generated = {};  ///< code that follows the header; `kernel` must determine it

  /// What NVRTC is given.
  std::string text() const { return "#include \"" + header + "\"\n" + generated; }
};

/// "sm_80", or "sm_90a" for Hopper, whose warpgroup instructions need the suffix.
std::string architecture(int compute_capability);

/// Always compiles. The log has ptxas's report of registers and spills.
Compilation compile(const KernelSource& source, const std::string& arch);

/// The checksum of all the embedded headers. It tells one version's kernels from another's.
const std::string& sources_digest();

/// All that a cubin depends on but the compiler, in a line that starts with sources_digest().
std::string recipe(const KernelSource& source, const std::string& arch);

/// Compiles only what the cache lacks, and only then loads NVRTC. Kernels that are being kept bypass the cache.
Cubin cached_cubin(const KernelSource& source, const std::string& arch, const CubinCache& cache);

}  // namespace sievemm::gpu
