// Without a GPU, ptxas's report is what shows that a kernel is fit to run.
#include <gmock/gmock.h>

#include "cuda/bitmap_launcher.hpp"
#include "cuda/pattern.hpp"
#include "plan/candidates.hpp"
#include "support/gpu.hpp"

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

void expect_clean(DType dtype, const kernels::BitmapConfig& config) {
  // With fewer registers at launch than the config counts on, the warpgroups would wait for ever for more.
  EXPECT_THAT(expect_clean(gpu::BitmapLauncher::source(dtype, config), "sm_90a"),
              HasSubstr("Used " + std::to_string(config.launch_registers()) + " registers"));
}

using KernelCompiles = CompilerTest;

TEST_F(KernelCompiles, BitmapInF16) { expect_clean(DType::f16, plan::default_configs().front()); }
TEST_F(KernelCompiles, BitmapInBf16) { expect_clean(DType::bf16, plan::default_configs().back()); }

TEST_F(KernelCompiles, CopyAndPackersForEveryArchitecture) {
  for (const char* arch : {"sm_80", "sm_89", "sm_90a"}) {
    for (const auto& source : {gpu::StridedCopy::source(2), gpu::tile_counter_source(), gpu::tile_writer_source()}) {
      expect_clean(source, arch);
    }
  }
}

TEST_F(KernelCompiles, PatternsInF16) {
  for (const auto& source : gpu::pattern_sources(DType::f16)) expect_clean(source, "sm_80");
}

using SlowPatternCompiles = CompilerTest;

TEST_F(SlowPatternCompiles, EveryWidth) {
  for (const char* arch : {"sm_80", "sm_90a"}) {
    for (const DType dtype : {DType::e2m1, DType::f16, DType::f32, DType::f64}) {
      for (const auto& source : gpu::pattern_sources(dtype)) expect_clean(source, arch);
    }
  }
}

class SlowKernelCompiles : public CompilerTest, public ::testing::WithParamInterface<kernels::BitmapConfig> {};

TEST_P(SlowKernelCompiles, BitmapInBothTypes) {
  for (const DType dtype : {DType::f16, DType::bf16}) expect_clean(dtype, GetParam());
}

INSTANTIATE_TEST_SUITE_P(Defaults, SlowKernelCompiles, ::testing::ValuesIn(plan::default_configs()));

}  // namespace
}  // namespace sievemm::testing
