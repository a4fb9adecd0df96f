// Keeps what NVRTC was given and what it made, for a disassembler or a profiler.
#pragma once

#include <filesystem>
#include <string>

#include "cuda/jit/compiler.hpp"

namespace sievemm::gpu {

/// $SIEVEMM_KEEP_DIR. Empty if nothing is to be kept.
std::filesystem::path keep_folder();

/// Writes the embedded headers, and a folder for this kernel, which it returns. Both are named by checksums of what
/// they hold, so nothing else is ever replaced. Throws SystemError if it can't write.
std::filesystem::path keep(const std::filesystem::path& folder, const KernelSource& source, const std::string& arch,
                           const Compilation& compilation);

}  // namespace sievemm::gpu
