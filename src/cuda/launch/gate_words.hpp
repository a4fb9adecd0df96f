#pragma once

#include "cuda/device/arguments.hpp"
#include "sievemm/device.hpp"

namespace sievemm::gpu {

/// A GPU's words for cuda/device/pipeline/prefetch_gate.cuh: 8 KB, made on first use and kept until the process ends.
kernels::GateWord* gate_words(Device device);

}  // namespace sievemm::gpu
