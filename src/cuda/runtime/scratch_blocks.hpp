// Memory in stream order for a GPU that has no memory pools, such as a vGPU.
#pragma once

#include <cstddef>
#include <memory>

#include "sievemm/device.hpp"

namespace sievemm::gpu {

/// The most scratch memory that a GPU keeps idle for later runs.
constexpr std::size_t kKeptScratchBytes = 128 << 20;

/// Memory for the work that is queued on `stream` until the pointer is dropped. During a capture it then belongs to the
/// graph. Both steps need the GPU's context to be current.
std::shared_ptr<void> lease_block(std::size_t bytes, Device device, Stream stream);

}  // namespace sievemm::gpu
