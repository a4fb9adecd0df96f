// The exact test for the sm80 kernel, through the public API. Each case compiles one kernel.
#include "cuda/layouts/bitmap/tile.hpp"
#include "kernels/on_config.hpp"
#include "kernels/sm80_cases.hpp"
#include "support/exact.hpp"
#include "support/gpu.hpp"

namespace sievemm::testing {
namespace {

class Sm80Kernel : public GpuTest, public ::testing::WithParamInterface<Sm80Case> {
 public:
  static std::string label(const ::testing::TestParamInfo<Sm80Case>& test) { return test.param.name(); }

 protected:
  void expect_exact(ExactCase test, std::initializer_list<int> splits) const {
    test = with_operands(test, operands);
    if (operands.layout == Layout::two_of_four) test.w = structured(test.precision, test.w);
    const ExactTest exact(test, cuda());
    const Weight weight(exact.placed_w(), {.layout = operands.layout, .precision = test.precision});
    PlanOptions wanted = GetParam().options;
    wanted.tokens = test.n;
    wanted.x_dtype = test.x_dtype;
    for (const int parts : splits) {
      wanted.split_k = parts;
      const Plan plan(weight, wanted);
      const Tensor scratch = poisoned_bytes(plan.workspace_bytes(), cuda());
      EXPECT_TRUE(exact.is_passed_by([&](const TensorView& x, const MutableTensorView& y, RunOptions options) {
        options.workspace = {scratch.data, plan.workspace_bytes()};
        // The second run finds the scratch memory as the first left it.
        for (int run = 0; run < 2; ++run) plan.run(x, y, options);
      })) << plan.kernel();
    }
  }

  const kernels::Operands operands = GetParam().operands;
  const kernels::Config config = GetParam().config();
};

using AwkwardSm80Kernel = Sm80Kernel;

TEST_P(AwkwardSm80Kernel, IsExactInF16) {
  expect_exact({.m = 2 * config.rows + 3, .k = 333, .n = config.tokens + 5, .y_dtype = DType::f16}, {1, 2});
  expect_exact({.m = config.rows + 6, .k = 80, .n = config.tokens - 1, .y_dtype = DType::f16}, {1});
}

INSTANTIATE_TEST_SUITE_P(All, AwkwardSm80Kernel, ::testing::ValuesIn(awkward_sm80_cases()), Sm80Kernel::label);

using DefaultSm80Kernel = Sm80Kernel;

TEST_P(DefaultSm80Kernel, IsExactOnOneShape) {
  expect_exact({.m = 70, .k = 2100, .n = 5, .y_dtype = output_types(gpu::host_type(operands.w)).front()}, {1, 3});
}

TEST_P(DefaultSm80Kernel, IsExact) {
  const DType y_dtype = output_types(gpu::host_type(operands.w)).front();
  expect_exact({.m = 1, .k = 1, .n = 1, .w = random_integers(1, 1), .y_dtype = y_dtype}, {1, 4});
  expect_exact({.m = 67, .k = 0, .n = 3, .bias = DType::bf16}, {1, 4});
  expect_exact({.m = 200,
                .k = 1100,
                .n = config.tokens + 9,
                .y_dtype = y_dtype,
                .bias = DType::f32,
                .epilogue = ExactEpilogue::whole(y_dtype)},
               {1, 3});
  if (operands.full_f32) {
    // tf32 would lose the low bits.
    expect_exact({.m = 70, .k = 9, .n = 5, .w = random_integers(1, 1, 100'000)}, {1});
  }
  if (!operands.is_expanded()) return;
  // Two full tiles in a row don't fit their room, and two thin ones do.
  const Fill full = random_integers(1, 1);
  const int tile = kernels::bitmap::Format{bytes_of(operands.w)}.columns();
  expect_exact({.m = 130,
                .k = 10 * tile - 60,
                .n = 3,
                .w =
                    [&](auto row, auto column) {
                      const std::uint64_t percent =
                          column < 3 * tile ? 100 : scramble(row / 64 * 99 + column / tile) % 101;
                      return scramble(row << 20 | column) % 100 < percent ? full(row, column) : 0;
                    }},
               {1, 3});
}

INSTANTIATE_TEST_SUITE_P(All, DefaultSm80Kernel, ::testing::ValuesIn(default_sm80_cases()), Sm80Kernel::label);

using RandomSm80Kernel = Sm80Kernel;

/// Half of those in rows are aligned, and so are read where they are.
Placement random_placement(Dice& dice, std::int64_t columns) {
  if (dice.one_in(2)) return {dice.roll(1, 70), dice.roll(0, 5), dice.one_in(2)};
  return {.offset = 64, .padding = 16 - columns % 16};
}

TEST_P(RandomSm80Kernel, IsExact) {
  Dice dice(~GetParam().seed);
  const int most_k = std::max((config.stages + 3) * config.columns, 700);
  ExactCase test{
      .m = dice.roll(1, 2 * config.rows + 20), .k = dice.roll(1, most_k), .n = dice.roll(1, 2 * config.tokens + 9)};
  test.w = random_integers(dice.pick({0.1, 0.5, 0.9, 1.0}), GetParam().seed);
  test.y_dtype = dice.pick(output_types(gpu::host_type(operands.w)));
  test.w_placement = random_placement(dice, test.k);
  test.x = random_placement(dice, test.k);
  test.y = random_placement(dice, test.m);
  if (dice.one_in(2)) test.bias = dice.pick({DType::f16, DType::bf16, DType::f32});
  if (dice.one_in(2))
    test.epilogue =
        ExactEpilogue::whole(test.y_dtype == DType::s32 || test.y_dtype == DType::s8 ? DType::f32 : test.y_dtype);
  test.epilogue.relu = dice.one_in(5);
  expect_exact(test, {1, dice.pick({2, 3, 4, 7, 16})});
}

INSTANTIATE_TEST_SUITE_P(Seeded, RandomSm80Kernel, ::testing::ValuesIn(random_sm80_cases()), Sm80Kernel::label);

}  // namespace
}  // namespace sievemm::testing
