#include "cuda/jit/target.hpp"

#include <map>
#include <mutex>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/jit/compiler.hpp"
#include "cuda/jit/precompiled.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::gpu {
namespace {

bool is_newer_than_compiler(int compute_capability) {
  if (compute_capability <= plan::Target::kOldest) return false;
  if (PrecompiledFolder::in_use().serves(architecture(compute_capability))) return false;
  try {
    return !CubinCache().compiler().knows(compute_capability);
  } catch (const SystemError&) {
    return false;
  }
}

plan::Target choose_target(int compute_capability) {
  const std::string setting = environment("SIEVEMM_ARCH");
  return target_under(setting.empty() && is_newer_than_compiler(compute_capability) ? "sm_80" : setting,
                      compute_capability);
}

}  // namespace

plan::Target target_under(std::string_view setting, int compute_capability) {
  const std::string wanted = lower_case(setting);
  if (wanted.empty() || wanted == fmt::format("sm_{}", compute_capability) ||
      wanted == architecture(compute_capability)) {
    return plan::target_of(compute_capability);
  }
  for (const int older : {80, 86, 89}) {
    if (wanted != architecture(older) || older > compute_capability) continue;
    plan::Target target = plan::target_of(older);
    target.shared_bytes = plan::Target::kMinSharedBytes;
    return target;
  }
  refuse(
      "SIEVEMM_ARCH is '{}', which this sm_{} GPU can't stand in for. Name sm_80, sm_86 or sm_89, but none newer than "
      "the GPU, or unset it.",
      setting, compute_capability);
}

plan::Target target_of(Device device) {
  // Chosen once, since kernels stay loaded.
  static std::mutex mutex;
  static std::map<int, plan::Target> targets;
  const int own = properties(device).compute_capability;
  const std::scoped_lock lock(mutex);
  auto known = targets.find(own);
  if (known == targets.end()) known = targets.emplace(own, choose_target(own)).first;
  return known->second;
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
