#include <gmock/gmock.h>

#include "cuda/launch/matmul_source.hpp"
#include "kernels/sm80_cases.hpp"
#include "support/gpu.hpp"
#include "tune/catalogue.hpp"

namespace sievemm::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::array kSm80Architectures{"sm_80", "sm_89", "sm_90a"};

std::string expect_no_warning(const Sm80Case& test, const char* arch) {
  const std::string log = gpu::compile(gpu::matmul_source(test.config()), arch).log;
  EXPECT_THAT(log, Not(HasSubstr("warning"))) << test.name() << " for " << arch;
  return log;
}

void expect_no_spill(const Sm80Case& test, const char* arch) {
  EXPECT_THAT(expect_no_warning(test, arch), HasSubstr(" 0 bytes stack frame, 0 bytes spill stores"))
      << test.name() << " for " << arch;
}

using Sm80KernelCompiles = CompilerTest;

TEST_F(Sm80KernelCompiles, ASampleOfTheDefaults) {
  const std::vector<Sm80Case> cases = default_sm80_cases();
  for (std::size_t i = 0; i < cases.size(); i += 11) expect_no_spill(cases[i], kSm80Architectures.at(i % 3));
}

TEST_F(Sm80KernelCompiles, ASampleOfTheRandomConfigs) {
  for (std::size_t seed = 0; seed < 9; ++seed)
    expect_no_warning(random_sm80_case(seed), kSm80Architectures.at(seed % 3));
}

TEST_F(Sm80KernelCompiles, WithMoreAccumulatorsThanRegisters) {
  expect_no_warning(awkward_sm80_cases().back(), "sm_90a");
}

TEST_F(Sm80KernelCompiles, ToPtxForANewerGpuToLoad) {
  const std::string ptx =
      gpu::compile(gpu::matmul_source(awkward_sm80_cases().front().config()), "compute_80").cubin.image;
  EXPECT_THAT(ptx, HasSubstr(".target sm_80"));
  EXPECT_THAT(ptx, HasSubstr("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"));
  EXPECT_EQ(ptx.back(), '\0');
}

using SlowHelperKernels = CompilerTest;

TEST_F(SlowHelperKernels, CompileForTheOldestGpu) {
  for (const gpu::KernelSource& source : tune::helper_kernels({})) {
    EXPECT_THAT(gpu::compile(source, "sm_80").log, Not(HasSubstr("warning"))) << source.kernel;
  }
}

class SlowSm80KernelCompiles : public CompilerTest, public ::testing::WithParamInterface<Sm80Case> {};

TEST_P(SlowSm80KernelCompiles, Cleanly) {
  for (const char* arch : kSm80Architectures) expect_no_spill(GetParam(), arch);
}

INSTANTIATE_TEST_SUITE_P(Defaults, SlowSm80KernelCompiles, ::testing::ValuesIn(default_sm80_cases()),
                         [](const auto& test) { return test.param.name(); });

}  // namespace
}  // namespace sievemm::testing
