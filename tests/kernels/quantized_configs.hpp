#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "cuda/layouts/ops.hpp"
#include "cuda/plan/quantization.hpp"
#include "cuda/plan/types.hpp"
#include "support/quantized.hpp"

namespace sievemm::testing {

/// A kernel, and weights that take it.
struct QuantizedConfig {
  QuantizedCase weights;
  kernels::Config config;
};

inline std::vector<QuantizedConfig> quantized_configs(const QuantizedCase& weights, Layout layout, DType x) {
  const kernels::Quantization how = gpu::arrange(random_quantized(weights, 1, 1024), layout != Layout::two_of_four).how;
  const kernels::Operands operands = gpu::kernel_operands(layout, x, x, Precision::standard, how);
  std::vector<QuantizedConfig> all;
  for (const gpu::KernelOps& kernel : {gpu::tiled_ops_of(operands).sm90, gpu::tiled_ops_of(operands).sm80}) {
    for (const kernels::Config& config : kernel.defaults(operands)) all.push_back({weights, config});
  }
  return all;
}

/// Every default config of the commonest formats.
inline std::vector<QuantizedConfig> common_quantized_configs() {
  std::vector<QuantizedConfig> all;
  for (const Layout layout : layouts_of(WeightFormat::int8)) {
    const QuantizedCase int4{WeightFormat::int4, Group::of(128)};
    const QuantizedCase int8{WeightFormat::int8, Group::row()};
    std::ranges::copy(quantized_configs(layout == Layout::bitmap ? int8 : int4, layout, DType::f16),
                      std::back_inserter(all));
  }
  return all;
}

/// Of the default configs for each kind of weights, layout and type of X, one in every `step`.
inline std::vector<QuantizedConfig> quantized_configs_in_steps(std::size_t step) {
  std::vector<QuantizedConfig> some;
  std::size_t count = 0;
  for (const QuantizedCase& weights : quantized_cases()) {
    for (const Layout layout : layouts_of(weights.format)) {
      for (const DType x : {DType::f16, DType::bf16}) {
        for (const QuantizedConfig& one : quantized_configs(weights, layout, x)) {
          if (count++ % step == 0) some.push_back(one);
        }
      }
    }
  }
  return some;
}

inline std::string quantized_test_name(const ::testing::TestParamInfo<QuantizedConfig>& test) {
  const auto& [weights, config] = test.param;
  return fmt::format("{}_{}_{}_{}_{}x{}x{}_{}", gpu::ops_of(config.operands.layout).folder, label_of(weights),
                     name(gpu::host_type(config.operands.x)), config.is_sm80() ? "sm80" : "sm90", config.rows,
                     config.tokens, config.columns, test.index);
}

}  // namespace sievemm::testing
