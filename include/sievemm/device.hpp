#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sievemm {

/// Where memory lives and where a product runs.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  constexpr bool is_cuda() const { return kind == Kind::cuda; }
  friend constexpr bool operator==(Device, Device) = default;
};

constexpr Device cpu() { return {}; }
constexpr Device cuda(int index = 0) { return {Device::Kind::cuda, index}; }

/// "cpu" or "cuda:0".
std::string name(Device device);

/// A `cudaStream_t` or `CUstream`. Null is the default stream. The CPU ignores it.
///
/// sievemm works in each GPU's primary context, as the CUDA runtime, PyTorch and CuPy do, and its operands must be
/// memory of that context. A stream of another context of the GPU is an InputError, and so is the default stream while
/// such a context is current.
using Stream = void*;

struct GpuInfo {
  Device device;
  std::string name;
  int compute_capability = 0;  ///< 90 for Hopper
  int multiprocessors = 0;
  std::int64_t memory_bytes = 0;
  std::int64_t peak_bytes_per_second = 0;  ///< from the memory's clock and bus width
  std::string why_unusable;                ///< empty if sievemm can multiply on it
};

/// What this machine offers. Each `why_no_*` is empty if the thing is there.
struct CudaInfo {
  std::vector<GpuInfo> gpus;
  std::string driver_version;
  std::string why_no_driver;
  std::string compiler_version;
  std::string compiler_path;
  std::string why_no_compiler;
  std::string cache_folder;
};

/// Loads the driver and the compiler if they are there; reports what is missing instead of throwing.
CudaInfo cuda_info();

/// Why sievemm cannot multiply on `device`, with a remedy; empty if it can.
std::string why_unusable(Device device);

}  // namespace sievemm
