// Without a GPU, ptxas's report is what shows that a kernel is fit to run.
#include <gmock/gmock.h>

#include <set>

#include "cuda/launch/matmul_source.hpp"
#include "kernels/grouped_configs.hpp"
#include "kernels/split_configs.hpp"
#include "support/gpu.hpp"
#include "tune/catalogue.hpp"

namespace sievemm::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

std::string expect_clean(const gpu::KernelSource& source, const std::string& arch) {
  const std::string log = gpu::compile(source, arch).log;
  EXPECT_THAT(log, HasSubstr(" 0 bytes stack frame, 0 bytes spill stores")) << source.kernel;
  EXPECT_THAT(log, Not(HasSubstr("(C75"))) << "wgmma is serialised, or setmaxnreg ignored, in " << source.kernel;
  EXPECT_THAT(log, Not(HasSubstr("warning"))) << source.kernel;
  return log;
}

void expect_clean(const kernels::Config& config) {
  // With fewer registers at launch than the config counts on, the warpgroups would wait for ever for more.
  EXPECT_THAT(expect_clean(gpu::matmul_source(config), "sm_90a"),
              HasSubstr("Used " + std::to_string(config.launch_registers()) + " registers"));
}

using KernelCompiles = CompilerTest;

TEST_F(KernelCompiles, OneConfigOfEachKernelAndType) {
  std::size_t turn = 0;
  for (const kernels::Operands operands : all_operands()) {
    const std::vector<kernels::Config> configs = default_configs(operands);
    expect_clean(configs[turn++ * 5 % configs.size()]);
  }
}

constexpr std::array kArchitectures{"sm_80", "sm_89", "sm_90a"};

/// The defaults of the split layout in each of the 2:4 layout's types.
std::vector<kernels::Config> split_defaults(std::vector<kernels::Config> (*defaults)(kernels::Operands)) {
  std::vector<kernels::Config> all;
  for (const kernels::Operands operands : split_operands())
    std::ranges::copy(defaults(operands), std::back_inserter(all));
  return all;
}

TEST_F(KernelCompiles, ASampleOfTheSplitKernels) {
  const std::vector<kernels::Config> hoppers = split_defaults(default_configs);
  for (std::size_t i = 11; i < hoppers.size(); i += 26) expect_clean(hoppers[i]);
  const std::vector<kernels::Config> warps = split_defaults(plan::sm80::defaults);
  for (std::size_t i = 0; i < warps.size(); i += 22) expect_clean(gpu::matmul_source(warps[i]), "sm_80");
}

TEST_F(KernelCompiles, EachHelperOfF16ForOneArchitecture) {
  std::size_t turn = 0;
  for (const gpu::KernelSource& source : tune::helper_kernels({{{DType::f16}}})) {
    expect_clean(source, kArchitectures[turn++ % kArchitectures.size()]);
  }
}

TEST_F(KernelCompiles, OneOfEachHeaderInTheCatalogue) {
  std::set<std::string> headers;
  for (const gpu::KernelSource& source : tune::catalogue({}, {}).kernels) {
    if (headers.insert(source.header).second) expect_clean(source, "sm_90a");
  }
}

void expect_clean(const QuantizedConfig& one) {
  if (!one.config.is_sm80()) return expect_clean(one.config);
  expect_clean(gpu::matmul_source(one.config), "sm_80");
}

TEST_F(KernelCompiles, ASampleOfTheQuantizedKernels) {
  for (const QuantizedConfig& one : quantized_configs_in_steps(211)) expect_clean(one);
}

TEST_F(KernelCompiles, Int4InBothTypesAndLayouts) {
  for (const Layout layout : layouts_of(WeightFormat::int4)) {
    for (const DType x : {DType::f16, DType::bf16}) {
      expect_clean(quantized_configs({WeightFormat::int4, Group::of(128), x}, layout, x).front());
    }
  }
}

TEST_F(KernelCompiles, ASampleOfTheGroupedKernels) {
  for (const QuantizedConfig& one : grouped_configs_in_steps(173, false)) expect_clean(one);
}

class SlowQuantizedCompiles : public CompilerTest, public ::testing::WithParamInterface<QuantizedConfig> {};

TEST_P(SlowQuantizedCompiles, Cleanly) { expect_clean(GetParam()); }

INSTANTIATE_TEST_SUITE_P(Common, SlowQuantizedCompiles, ::testing::ValuesIn(common_quantized_configs()),
                         quantized_test_name);
INSTANTIATE_TEST_SUITE_P(Sample, SlowQuantizedCompiles, ::testing::ValuesIn(quantized_configs_in_steps(7)),
                         quantized_test_name);
INSTANTIATE_TEST_SUITE_P(Grouped, SlowQuantizedCompiles, ::testing::ValuesIn(grouped_configs_in_steps(13)),
                         quantized_test_name);

using SlowHelperCompiles = CompilerTest;

TEST_F(SlowHelperCompiles, EveryTypeAndArchitecture) {
  for (const char* arch : kArchitectures) {
    for (const gpu::KernelSource& source : tune::helper_kernels({})) expect_clean(source, arch);
  }
}

using SlowSplitCompiles = CompilerTest;

TEST_F(SlowSplitCompiles, EveryDefaultOfTheSm80Kernel) {
  for (const kernels::Config& config : split_defaults(plan::sm80::defaults)) {
    for (const char* arch : kArchitectures) expect_clean(gpu::matmul_source(config), arch);
  }
}

class SlowKernelCompiles : public CompilerTest, public ::testing::WithParamInterface<kernels::Config> {};

TEST_P(SlowKernelCompiles, Cleanly) { expect_clean(GetParam()); }

INSTANTIATE_TEST_SUITE_P(Defaults, SlowKernelCompiles, ::testing::ValuesIn(all_default_configs()), test_name);
INSTANTIATE_TEST_SUITE_P(Split, SlowKernelCompiles, ::testing::ValuesIn(split_defaults(default_configs)), test_name);

}  // namespace
}  // namespace sievemm::testing
