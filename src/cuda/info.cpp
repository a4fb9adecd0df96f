#include <fmt/core.h>

#include "core/numbers.hpp"
#include "cuda/jit/precompiled.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/runtime/driver.hpp"
#include "sievemm/device.hpp"
#include "sievemm/error.hpp"

namespace sievemm {
namespace {

template <class Attempt>
std::string failure_of(Attempt attempt) {
  try {
    attempt();
    return {};
  } catch (const SystemError& error) {
    return error.what();
  }
}

/// A driver loads no cubin from a later major version of CUDA, and no PTX from any later version.
std::string why_compiler_is_unfit(const gpu::CompilerIdentity& compiler, Device device) {
  const std::vector<std::string_view> parts = split(compiler.version, '.');
  const std::pair release(parse_number<int>(parts.front()).value_or(0), parse_number<int>(parts.back()).value_or(0));
  const std::pair driver = gpu::driver_version().value_or(release);
  if (!gpu::driver_serves(release.first)) {
    return fmt::format(
        "The driver is for CUDA {0}, and can't load the kernels of NVRTC {1} ({2}). Update the driver, or install "
        "PyPI's nvidia-cuda-nvrtc-cu{0}, and set SIEVEMM_NVRTC to its libnvrtc.so.{0} if it is not found.",
        driver.first, compiler.version, compiler.path);
  }
  const int own = gpu::properties(device).compute_capability;
  const int target = gpu::target_of(device).compute_capability;
  if (!compiler.knows(target)) {
    return fmt::format("{} is sm_{}, and NVRTC {} ({}) compiles nothing that it can run. Install a newer NVRTC.",
                       name(device), own, compiler.version, compiler.path);
  }
  if (target == own || release <= driver) return {};
  return fmt::format(
      "{0} is to run the kernels of sm_{1} as PTX, and a driver for CUDA {2}.{3} can't read that of NVRTC {4} ({5}). "
      "Update the driver, or set SIEVEMM_NVRTC to an NVRTC no newer than {2}.{3}.",
      name(device), target, driver.first, driver.second, compiler.version, compiler.path);
}

}  // namespace

std::string why_unusable(Device device) {
  if (!device.is_cuda()) return {};
  if (std::string why = failure_of([&] { gpu::properties(device); }); !why.empty()) return why;
  if (const GpuInfo& info = gpu::properties(device); info.compute_capability < plan::Target::kOldest) {
    return fmt::format("{} ({}) is sm_{}, and the GPU kernels need Ampere (sm_80) or later. Use the CPU.", name(device),
                       info.name, info.compute_capability);
  }
  const std::string arch = gpu::architecture(device);
  const gpu::PrecompiledFolder folder = gpu::PrecompiledFolder::in_use();
  if (folder.serves(arch)) return {};
  const gpu::CubinCache cache;
  const std::string why = gpu::why_no_kernels(arch, folder, cache);
  return why.empty() ? why_compiler_is_unfit(cache.compiler(), device) : why;
}

CudaInfo cuda_info() {
  CudaInfo info;
  info.why_no_driver = failure_of([&] {
    info.gpus = gpu::gpus();
    if (const auto cuda = gpu::driver_version()) info.driver_version = fmt::format("{}.{}", cuda->first, cuda->second);
  });
  for (GpuInfo& found : info.gpus) found.why_unusable = why_unusable(found.device);
  info.why_no_compiler = failure_of([&] {
    const gpu::CompilerIdentity compiler = gpu::CubinCache().compiler();
    info.compiler_version = compiler.version;
    info.compiler_path = compiler.path;
  });
  info.cache_folder = gpu::CubinCache::default_folder();
  return info;
}

}  // namespace sievemm
