#include "cuda/launch/flags.hpp"

#include <fmt/core.h>

#include "cuda/layouts/ops.hpp"
#include "cuda/plan/nearest.hpp"
#include "cuda/plan/quantization.hpp"
#include "cuda/plan/types.hpp"

namespace sievemm::gpu {

std::string flags_for(kernels::Operands operands) {
  const bool is_tf32 = operands.w == kernels::Type::f32 && !operands.full_f32;
  std::string flags = fmt::format(" --layout {} --dtype {}", ops_of(operands.layout).name,
                                  is_tf32 ? "tf32" : name(host_type(operands.w)));
  if (!operands.is_quantized()) return flags;
  const auto [format, group, zero_points] = options_of(operands.quantization);
  return fmt::format("{} --weight-format {} --group {} --scale-dtype {}{}", flags, name(format), name(group.value()),
                     name(host_type(operands.quantization.scale_type)), zero_points ? " --zero-points" : "");
}

std::string flags_for(const PlanOptions& options) {
  PlanOptions compiled = options;
  compiled.split_k.reset();
  const std::string flags = plan::as_flags(compiled);
  return flags.empty() ? "" : " " + flags;
}

}  // namespace sievemm::gpu
