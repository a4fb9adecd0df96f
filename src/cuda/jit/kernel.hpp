#pragma once

#include <array>
#include <cstdint>
#include <thread>

#include "cuda/jit/compiler.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::gpu {

struct LaunchShape {
  std::array<std::int64_t, 3> grid = {1, 1, 1};
  int threads = 0;
  int shared_bytes = 0;
  int cluster = 1;  ///< blocks along x
  /// May start before the kernel ahead of it ends. The kernel must wait for that one itself, with griddepcontrol.
  bool pdl = false;
};

/// A kernel loaded on one GPU. Cheap to copy.
class Kernel {
 public:
  /// Compiles or reads the cache only the first time that a process asks for this kernel on this GPU.
  /// `shared_bytes` is the most dynamic shared memory that a launch will ask for.
  Kernel(Device device, const KernelSource& source, int shared_bytes = 0);

  /// Unless it is loaded, loads a kernel without dynamic shared memory on another thread, while the caller compiles
  /// something else. A failure is left for the constructor to meet again.
  [[nodiscard]] static std::jthread load_meanwhile(Device device, const KernelSource& source);

  /// Queues the kernel. The arguments must have exactly the types of its parameters.
  template <class... Arguments>
  void launch(const LaunchShape& shape, Stream stream, const Arguments&... arguments) const {
    std::array<const void*, sizeof...(Arguments)> addresses{static_cast<const void*>(&arguments)...};
    launch_with(shape, stream, addresses.data());
  }

 private:
  void launch_with(const LaunchShape& shape, Stream stream, const void** arguments) const;

  Device device_;
  cu::Function function_ = nullptr;
};

}  // namespace sievemm::gpu
