#pragma once

#include "kernels/arguments.hpp"
#include "sievemm/device.hpp"

namespace sievemm::gpu {

/// A GPU's words for kernels/blocks/baton.cuh: 8 KB, made on first use and kept until the process ends.
kernels::BatonWord* batons(Device device);

}  // namespace sievemm::gpu
