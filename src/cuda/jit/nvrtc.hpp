#pragma once

#include <span>
#include <string>
#include <vector>

namespace sievemm::gpu {

struct EmbeddedHeader {
  const char* path;  ///< from src/, as kernels include it
  const char* text;
};

/// The device code that the build put into the library.
std::span<const EmbeddedHeader> embedded_headers();

/// One compiled kernel.
struct Cubin {
  std::string entry;  ///< the kernel's mangled name
  std::string image;  ///< for a virtual architecture such as compute_80, PTX
};

struct Compilation {
  Cubin cubin;
  std::string log;  ///< warnings, and ptxas's report
};

/// Where NVRTC is looked for, in order. The first that is new enough, and not too new for the driver, is taken.
std::vector<std::string> nvrtc_candidates();

/// These load NVRTC on first use, and throw SystemError where there is none. None needs a GPU.
std::string nvrtc_version();
std::string nvrtc_path();
std::vector<int> nvrtc_capabilities();
bool nvrtc_supports(int compute_capability);
Compilation nvrtc_compile(const std::string& source, const std::string& kernel,
                          const std::vector<std::string>& options);

}  // namespace sievemm::gpu
