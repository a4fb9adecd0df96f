#pragma once

#include "cuda/plan/grouped.hpp"
#include "kernels/configs.hpp"
#include "kernels/quantized_configs.hpp"

namespace sievemm::testing {

/// Of the grouped kernels: all for f16 and for int4, and one in every `step` of the rest. Weights count only where the
/// operands are quantised.
inline std::vector<QuantizedConfig> grouped_configs_in_steps(std::size_t step, bool with_all_common = true) {
  std::vector<QuantizedConfig> some;
  std::size_t count = 0;
  const auto add = [&](const QuantizedCase& weights, kernels::Operands operands, bool is_common) {
    for (const int capability : {90, 80}) {
      for (const kernels::Config& config : plan::grouped_configs(operands, plan::target_of(capability))) {
        if (count++ % step == 0 || (is_common && with_all_common)) some.push_back({weights, config});
      }
    }
  };
  for (const kernels::Operands operands : all_operands()) {
    if (operands.w == operands.x && gpu::takes_groups(operands.layout))
      add({}, operands, operands.w == kernels::Type::f16);
  }
  for (const QuantizedCase& weights : quantized_cases()) {
    for (const Layout layout : layouts_of(weights.format)) {
      const DType x = count % 2 == 0 ? DType::f16 : DType::bf16;
      add(weights, quantized_configs(weights, layout, x).front().config.operands, label_of(weights) == label_of({}));
    }
  }
  return some;
}

}  // namespace sievemm::testing
