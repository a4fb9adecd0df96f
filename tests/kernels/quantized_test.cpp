// The exact test for the kernels of quantised weights, with every way to share out work.
#include "cuda/jit/target.hpp"
#include "cuda/plan/candidates.hpp"
#include "kernels/on_config.hpp"
#include "kernels/quantized_configs.hpp"
#include "support/gpu.hpp"

namespace sievemm::testing {
namespace {

class QuantizedKernel : public GpuTest, public ::testing::WithParamInterface<QuantizedConfig> {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && !config.is_sm80() && !gpu::target_of(cuda()).has_wgmma()) GTEST_SKIP() << "It is Hopper's.";
  }

  void expect_exact(ExactCase test, int max_parts = kernels::Config::kMaxClusterBlocks, const Fill& codes = {}) const {
    const Layout layout = config.operands.layout;
    test = with_operands(test, config.operands);
    const Matrix w = whole_quantized(GetParam().weights, test.m, test.k, test.dtype, codes ? codes : codes_for(layout));
    test.w = fill_of(w);
    const auto packed = gpu::pack(layout, w, cuda(), {.layout = layout});
    // With few columns, an index of groups may happen to need no sorting, or no looking up.
    kernels::Config fitting = config;
    fitting.operands = dynamic_cast<const gpu::TiledWeight&>(*packed).problem(1, test.dtype).operands;
    if (fitting != config) {
      EXPECT_LT(test.k, 1024);
      return;
    }
    std::vector<plan::Choice> choices = plan::choices_for(config);
    std::ranges::copy(plan::choices_for(config, 3), std::back_inserter(choices));
    std::erase_if(choices, [&](const plan::Choice& choice) { return choice.parts > max_parts; });
    expect_exact_with_each(choices, ExactTest(test, cuda()), test, *packed);
  }

  const kernels::Config config = GetParam().config;
};

// Small enough for racecheck, and long enough to go round the rings.
TEST_P(QuantizedKernel, IsExactOnOneShape) {
  expect_exact({.m = config.rows + 8, .k = std::max(2048, 8 * config.columns), .n = 5, .y_dtype = DType::f16}, 2);
}

TEST_P(QuantizedKernel, IsExact) {
  expect_exact({.m = 1, .k = 1, .n = 1, .y_dtype = DType::f16});
  expect_exact({.m = 67, .k = 0, .n = 3, .bias = DType::bf16});
  expect_exact({.m = 331, .k = 1931, .n = config.tokens + 1, .y_dtype = DType::bf16, .bias = DType::f32});
  expect_exact({.m = 72, .k = 1100, .n = config.tokens / 2 + 1, .y_dtype = DType::f16, .x = {.offset = 1}}, 2);
  // More tiles than CTAs.
  expect_exact({.m = 17 * config.rows - 8, .k = 136, .n = 8 * config.tokens + 3, .y_dtype = DType::bf16}, 1);
  expect_exact({.m = 200,
                .k = 1100,
                .n = config.tokens + 9,
                .y_dtype = DType::bf16,
                .bias = DType::f32,
                .epilogue = ExactEpilogue::whole(DType::bf16)},
               3);
  // Full tiles leave the ring of a bitmap the least room.
  if (config.operands.is_expanded())
    expect_exact({.m = std::int64_t{2} * config.rows, .k = 4096, .n = 3}, 2, random_integers(1, 1));
}

INSTANTIATE_TEST_SUITE_P(Common, QuantizedKernel, ::testing::ValuesIn(common_quantized_configs()), quantized_test_name);
INSTANTIATE_TEST_SUITE_P(Sample, QuantizedKernel, ::testing::ValuesIn(quantized_configs_in_steps(7)),
                         quantized_test_name);

}  // namespace
}  // namespace sievemm::testing
