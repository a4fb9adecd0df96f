#pragma once

#include <string>
#include <string_view>

#include "cuda/plan/gpu.hpp"
#include "sievemm/device.hpp"

namespace sievemm::gpu {

/// What plans on this GPU are for: its own architecture, an older one that $SIEVEMM_ARCH names, or sm_80 if the GPU is
/// newer than NVRTC.
plan::Target target_of(Device device);

/// What its kernels are compiled for. An older architecture is such as "compute_80", whose PTX the driver translates.
std::string architecture(Device device);

/// The target of a GPU under this value of the variable. An older one is held to the least shared memory that any GPU
/// has. Throws InputError for an architecture that is unknown or newer.
plan::Target target_under(std::string_view setting, int compute_capability);

plan::Gpu gpu_of(Device device);

}  // namespace sievemm::gpu
