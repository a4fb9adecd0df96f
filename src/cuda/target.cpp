#include "cuda/target.hpp"

#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/compiler.hpp"
#include "cuda/driver.hpp"

namespace sievemm::gpu {

plan::Target target_under(std::string_view setting, int compute_capability) {
  const std::string wanted = lower_case(setting);
  if (wanted.empty() || wanted == fmt::format("sm_{}", compute_capability) ||
      wanted == architecture(compute_capability)) {
    return plan::target_of(compute_capability);
  }
  for (const int older : {80, 86, 89}) {
    if (wanted != architecture(older) || older > compute_capability) continue;
    plan::Target target = plan::target_of(older);
    target.shared_bytes = plan::Target::kLeastSharedBytes;
    return target;
  }
  refuse(
      "SIEVEMM_ARCH is '{}', which this sm_{} GPU can't stand in for. Name sm_80, sm_86 or sm_89, but none newer than "
      "the GPU, or unset it.",
      setting, compute_capability);
}

plan::Target target_of(Device device) {
  // Read once, since kernels stay loaded.
  static const std::string setting = environment("SIEVEMM_ARCH");
  return target_under(setting, properties(device).compute_capability);
}

std::string architecture(Device device) {
  const int own = properties(device).compute_capability;
  const int wanted = target_of(device).compute_capability;
  return wanted == own ? architecture(own) : fmt::format("compute_{}", wanted);
}

plan::Gpu gpu_of(Device device) {
  const GpuInfo& info = properties(device);
  return {info.name, target_of(device), info.multiprocessors, static_cast<double>(info.peak_bytes_per_second) / 1e6,
          info.memory_bytes};
}

}  // namespace sievemm::gpu
