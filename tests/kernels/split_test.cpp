// The exact test for the split layout in both kernels, with every way to share out work.
#include "cuda/jit/target.hpp"
#include "cuda/layouts/ops.hpp"
#include "kernels/on_config.hpp"
#include "kernels/split_configs.hpp"
#include "support/gpu.hpp"
#include "support/strays.hpp"

namespace sievemm::testing {
namespace {

class SplitKernel : public GpuTest, public ::testing::WithParamInterface<kernels::Config> {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped() || config.is_sm80()) return;
    if (!gpu::target_of(cuda()).has_wgmma()) GTEST_SKIP() << "This kernel is Hopper's.";
  }

  void expect_exact(ExactCase test, unsigned percent_broken) const {
    test = with_operands(test, config.operands);
    test.w = with_strays(test.dtype, test.precision, percent_broken);
    const ExactTest exact(test, cuda());
    const auto packed = gpu::pack(Layout::split, exact.placed_w(), cuda(), {.precision = test.precision});
    SCOPED_TRACE(::testing::Message() << percent_broken << "% broken");
    expect_exact_with_each(choices(), exact, test, *packed);
  }

  const kernels::Config config = GetParam();

 private:
  std::vector<plan::Choice> choices() const {
    std::vector<plan::Choice> all = plan::choices_for(config, config.is_sm80() ? std::optional(1) : std::nullopt);
    for (const plan::Choice& choice : plan::choices_for(config, 3)) all.push_back(choice);
    return all;
  }
};

TEST_P(SplitKernel, IsExactOnOneShape) { expect_exact({.m = config.rows + 8, .k = 2048, .n = 5}, 40); }

TEST_P(SplitKernel, IsExact) {
  expect_exact({.m = 1, .k = 1, .n = 1, .y_dtype = DType::f16}, 100);
  expect_exact({.m = 1, .k = 4, .n = 1}, 100);
  expect_exact({.m = 67, .k = 0, .n = 3, .bias = DType::bf16}, 100);
  for (const unsigned percent : {0, 4, 40, 100}) {
    expect_exact({.m = 331, .k = 1931, .n = config.tokens + 1, .bias = DType::f32}, percent);
  }
  // Several windows in a segment, with one block of tokens, so that stream-K cuts by cost.
  for (const unsigned percent : {4, 100})
    expect_exact({.m = 136, .k = 34 * std::min(config.columns, 256) + 5, .n = 3}, percent);
  // More tiles than CTAs.
  expect_exact({.m = 17 * config.rows - 8, .k = 136, .n = 8 * config.tokens + 3, .y_dtype = DType::bf16}, 20);
}

INSTANTIATE_TEST_SUITE_P(Sample, SplitKernel, ::testing::ValuesIn(SplitConfigs().quick), test_name);
INSTANTIATE_TEST_SUITE_P(SlowRest, SplitKernel, ::testing::ValuesIn(SplitConfigs().slow), test_name);

}  // namespace
}  // namespace sievemm::testing
