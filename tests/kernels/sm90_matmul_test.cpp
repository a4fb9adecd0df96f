// The exact test for every default config of every kernel, in each type, with every way to share out work.
#include "cuda/jit/target.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/candidates.hpp"
#include "kernels/configs.hpp"
#include "kernels/on_config.hpp"
#include "support/exact.hpp"
#include "support/gpu.hpp"

namespace sievemm::testing {
namespace {

class MatmulKernel : public GpuTest, public ::testing::WithParamInterface<kernels::Config> {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && !gpu::target_of(cuda()).has_wgmma()) GTEST_SKIP() << "These kernels are Hopper's.";
  }

  void expect_exact(ExactCase test, int max_parts = kernels::Config::kMaxClusterBlocks) const {
    test = with_operands(test, config.operands);
    if (config.operands.layout == Layout::two_of_four) test.w = structured(test.precision, test.w);
    const ExactTest exact(test, cuda());
    const Layout layout = config.operands.layout;
    const auto packed = gpu::pack(layout, exact.placed_w(), cuda(), {.layout = layout, .precision = test.precision});
    expect_exact_with_each(choices(max_parts), exact, test, *packed);
  }

  const kernels::Config config = GetParam();

 private:
  std::vector<plan::Choice> choices(int max_parts) const {
    std::vector<plan::Choice> all = plan::choices_for(config);
    for (const int parts : {3, 7}) {
      for (const plan::Choice& choice : plan::choices_for(config, parts)) all.push_back(choice);
    }
    std::erase_if(all, [&](const plan::Choice& choice) { return choice.parts > max_parts; });
    return all;
  }
};

// Small enough for racecheck to take every config, and long enough to go round the rings. It is slow on large clusters.
TEST_P(MatmulKernel, IsExactOnOneShape) {
  expect_exact({.m = config.rows + 8, .k = std::max(2048, 8 * config.columns), .n = 5, .y_dtype = DType::f16}, 2);
  if (!config.stages_rows()) return;
  expect_exact({.m = 72, .k = 200, .n = 40, .y_dtype = DType::f16, .y = {.column_major = true}}, 1);
}

TEST_P(MatmulKernel, IsExact) {
  // Edge shapes. With rows that are a multiple of 8, Y leaves through TMA if the config stages it.
  expect_exact({.m = 1, .k = 1, .n = 1, .w = random_integers(1, 1), .y_dtype = DType::f16});
  expect_exact({.m = 67, .k = 0, .n = 3, .bias = DType::bf16});
  expect_exact({.m = 331, .k = 1931, .n = config.tokens + 1, .y_dtype = DType::bf16, .bias = DType::f32});
  expect_exact({.m = 264, .k = 2048, .n = config.tokens - 1, .y_dtype = DType::f16, .bias = DType::f16});
  expect_exact({.m = 272, .k = 1100, .n = config.tokens - 1, .y_dtype = DType::f16, .epilogue = {.gated = true}}, 2);
  expect_exact({.m = 2 * config.rows + 48, .k = 200, .n = 3}, 2);
  // X ends with the first box of a multicast cluster, just after it, and with the block.
  for (const int n : {config.tokens / 2, config.tokens / 2 + 1, config.tokens}) {
    expect_exact({.m = 72, .k = 1100, .n = n, .y_dtype = DType::f16}, 2);
  }
  // A transposed Y: through TMA, with later terms too, then in pairs of tokens, and one by one.
  const Placement transposed{.offset = 64, .padding = 8, .column_major = true};
  for (const int n : {2 * config.tokens + 8, config.tokens + 2, config.tokens + 1}) {
    expect_exact({.m = 203, .k = 200, .n = n, .y_dtype = DType::bf16, .bias = DType::f32, .y = transposed}, 2);
  }
  expect_exact(
      {.m = 203, .k = 200, .n = config.tokens + 8, .y_dtype = DType::f16, .epilogue = {.relu = true}, .y = transposed},
      1);
  // More tiles than CTAs.
  expect_exact({.m = 17 * config.rows - 8, .k = 136, .n = 8 * config.tokens + 3, .y_dtype = DType::bf16});
  expect_exact({.m = 3 * config.rows - 4,
                .k = 136,
                .n = 2 * config.tokens + 3,
                .y_dtype = config.operands.w == kernels::Type::s8 ? DType::s32 : DType::f32});
  // The whole epilogue, on each way to Y.
  const ExactEpilogue scales{.w_scale = Given::vector, .x_scale = Given::vector};
  expect_exact({.m = 200, .k = 1100, .n = config.tokens + 9, .y_dtype = DType::f16, .epilogue = scales});
  for (const DType y_dtype : {DType::bf16, DType::f32}) {
    expect_exact({.m = 200,
                  .k = 1100,
                  .n = config.tokens + 9,
                  .y_dtype = y_dtype,
                  .bias = DType::f32,
                  .epilogue = ExactEpilogue::whole(y_dtype)});
  }
  if (config.operands.w == kernels::Type::s8) {
    expect_exact({.m = 70,
                  .k = 9000,
                  .n = 5,
                  .w = [](auto, auto) { return -127; },
                  .y_dtype = DType::s32,
                  .x_values = [](auto token, auto column) { return 100 + scramble(token << 20 | column) % 28; }});
  }
  if (!config.operands.is_expanded()) return;

  const Fill full = random_integers(1, 1);
  const std::int64_t tile = config.columns / config.column_groups;
  expect_exact({.m = 256, .k = 4 * tile, .n = 5, .w = [&](auto row, auto column) {
                  return row / 64 == 2 && column / tile == 1 ? full(row, column) : 0;
                }});
  // Runs of full tiles leave the ring room for one at a time; tiles of all sizes make it wrap everywhere.
  expect_exact({.m = 256, .k = 32 * tile, .n = 3, .w = [&](auto row, auto column) {
                  const std::uint64_t percent =
                      column < 12 * tile ? 100 : scramble(row / 64 * 99 + column / tile) % 101;
                  return scramble(row << 20 | column) % 100 < percent ? full(row, column) : 0;
                }});
}

INSTANTIATE_TEST_SUITE_P(Defaults, MatmulKernel, ::testing::ValuesIn(all_default_configs()), test_name);

}  // namespace
}  // namespace sievemm::testing
