#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "cuda/layouts/ops.hpp"
#include "cuda/plan/types.hpp"

namespace sievemm::testing {

/// Each layout in each of its types.
inline std::vector<kernels::Operands> all_operands() {
  using enum kernels::Type;
  using enum Layout;
  return {{bitmap, f16, f16},
          {bitmap, bf16, bf16},
          {bitmap, f32, f32},
          {bitmap, s8, s8},
          {bitmap, e4m3, e4m3, true},
          {bitmap, e5m2, e4m3, false},
          {hybrid, f16, f16},
          {hybrid, bf16, bf16},
          {two_of_four, f16, f16},
          {two_of_four, bf16, bf16},
          {two_of_four, f32, f32},
          {two_of_four, s8, s8},
          {two_of_four, e4m3, e4m3, true},
          {two_of_four, e5m2, e5m2, true},
          {two_of_four, e4m3, e5m2, false},
          {dense, f16, f16},
          {dense, bf16, bf16},
          {dense, f32, f32},
          {dense, s8, s8},
          {dense, e4m3, e4m3, true},
          {dense, e5m2, e5m2, true},
          {dense, e5m2, e4m3, false}};
}

inline std::vector<kernels::Config> default_configs(kernels::Operands operands) {
  return gpu::tiled_ops_of(operands).sm90.defaults(operands);
}

inline std::vector<kernels::Config> all_default_configs() {
  std::vector<kernels::Config> all;
  for (const kernels::Operands operands : all_operands()) {
    for (const kernels::Config& config : default_configs(operands)) all.push_back(config);
  }
  return all;
}

inline std::string test_name(const ::testing::TestParamInfo<kernels::Config>& test) {
  const kernels::Config& config = test.param;
  return fmt::format("{}_{}_{}_{}x{}x{}_{}", gpu::ops_of(config.operands.layout).folder,
                     name(gpu::host_type(config.operands.w)), name(gpu::host_type(config.operands.x)), config.rows,
                     config.tokens, config.columns, test.index);
}

}  // namespace sievemm::testing
