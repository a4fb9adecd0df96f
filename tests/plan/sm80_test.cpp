#include "cuda/plan/sm80.hpp"

#include "cuda/plan/candidates.hpp"
#include "cuda/plan/planner.hpp"
#include "plan/sm80_shapes.hpp"
#include "support/expect.hpp"

namespace sievemm::plan {
namespace {

using kernels::Extents;
using kernels::Operands;
using kernels::Sm80Config;
using kernels::Type;
using testing::is_refused_with;

constexpr Operands kDense{Layout::dense, Type::f16, Type::f16};
constexpr Operands kBitmap{Layout::bitmap, Type::f16, Type::f16};
constexpr Operands kFullF32{Layout::dense, Type::f32, Type::f32, false, true};

Problem layer(Operands operands, int compute_capability, std::int64_t tokens = 16) {
  return {operands, 4096, 4096, tokens, std::int64_t{4096} * 4096 * 2, {}, 108, 2e6, target_of(compute_capability)};
}

Sm80Config chosen(const PlanOptions& options, Operands operands = kDense, int compute_capability = 89) {
  return {choose(layer(operands, compute_capability), options).config};
}

TEST(Sm80Planning, ServesWhereItIsNamedOrHoppersKernelCannot) {
  EXPECT_FALSE(chosen({}, kBitmap, 90).is_sm80());
  EXPECT_TRUE(chosen({.warp = TileShape{32, 16, 64}}, kBitmap, 90).is_sm80());
  EXPECT_TRUE(chosen({.instruction = TileShape{16, 8, 16}}, kBitmap, 90).is_sm80());
  EXPECT_TRUE(chosen({}, kFullF32, 90).is_sm80());
  for (const int other : {80, 86, 89, 100, 120}) EXPECT_TRUE(chosen({}, kBitmap, other).is_sm80());
}

TEST(Sm80Planning, DefaultsFitTheSmallestGpuAsOftenAsTheyClaim) {
  for (const Operands operands : testing::all_warp_operands()) {
    for (const kernels::Config& config : sm80::defaults(operands)) {
      ASSERT_EQ(broken_rule(config, target_of(86)), "") << describe_shapes(config);
      EXPECT_FALSE(Sm80Config{config}.spills()) << describe_shapes(config);
      EXPECT_GE(sm80::resident_blocks(config, target_of(86)), config.blocks_per_sm) << describe_shapes(config);
    }
  }
}

TEST(Sm80Planning, SplitsKOnlyToFillTheGpu) {
  EXPECT_GT(choose(layer(kDense, 80, 1), {}).parts, 1);
  const Choice large = choose(layer(kDense, 80, 4096), {});
  EXPECT_THAT(
      describe(large),
      ::testing::EndsWith("128x128x32 in warps of 64x64x32 and instructions of 16x8x16, 3 stages, whole tiles"));
}

TEST(Sm80Planning, AcceptsTheAwkwardShapes) {
  const std::vector<PlanOptions> shapes = testing::awkward_s8_shapes();
  EXPECT_EQ(shapes.size(), 33U);
  for (const PlanOptions& options : shapes) {
    for (const Layout layout : {Layout::dense, Layout::two_of_four}) {
      const Sm80Config config = chosen(options, {layout, Type::s8, Type::s8});
      EXPECT_EQ((TileShape{config.rows, config.tokens, config.columns}), options.block);
      EXPECT_EQ((TileShape{config.warp.m, config.warp.n, config.warp.k}), options.warp);
      EXPECT_EQ(config.spills(), config.warp.m * config.warp.n >= 64 * 128);
    }
  }
}

TEST(Sm80Planning, ChoosesWhatIsNotNamed) {
  EXPECT_EQ(chosen({.block = TileShape{128, 256, 32}}).warp, (Extents{64, 64, 32}));
  EXPECT_EQ(chosen({.block = TileShape{96, 40, 24}}).instruction, (Extents{16, 8, 8}));
  EXPECT_EQ(chosen({.block = TileShape{256, 128, 64}}).stages, 2);
  EXPECT_EQ(chosen({.block = TileShape{256, 128, 64}}, kDense, 80).stages, 3);
  EXPECT_EQ(chosen({.warp = TileShape{48, 24, 48}}).consumer_warps(), 4);
  EXPECT_EQ(chosen({.block = TileShape{32, 8, 256}, .warp = TileShape{32, 8, 64}}).warps(), (Extents{1, 1, 4}));
  EXPECT_EQ(chosen({.stages = 7}).stages, 7);
  EXPECT_EQ(choose(layer(kDense, 80), {.split_k = 5}).parts, 5);
}

TEST(Sm80Planning, EachRuleRefusesWithItsNumbers) {
  const auto planning = [](const PlanOptions& options, Operands operands = kDense) {
    return [=] { chosen(options, operands); };
  };
  const auto instruction = [&](TileShape shape, Operands operands = kDense) {
    return planning({.instruction = shape}, operands);
  };
  const auto tiles = [&](TileShape block, TileShape warp, Operands operands = kDense) {
    return planning({.block = block, .warp = warp}, operands);
  };
  EXPECT_THAT(instruction({8, 8, 16}), is_refused_with("instruction's M is 8", "be 16"));
  EXPECT_THAT(instruction({16, 16, 16}), is_refused_with("instruction's N is 16", "be 8"));
  EXPECT_THAT(instruction({16, 8, 32}), is_refused_with("instruction's K is 32", "16 or half"));
  EXPECT_THAT(instruction({16, 8, 8}, kBitmap), is_refused_with("instruction's K is 8", "must be 16."));
  EXPECT_THAT(tiles({48, 8, 16}, {24, 8, 16}), is_refused_with("warp's M is 24", "instruction's 16"));
  EXPECT_THAT(tiles({16, 24, 16}, {16, 12, 16}), is_refused_with("warp's N is 12", "instruction's 8"));
  EXPECT_THAT(tiles({16, 8, 24}, {16, 8, 12}), is_refused_with("warp's K is 12", "instruction's 8"));
  EXPECT_THAT(tiles({48, 8, 16}, {32, 8, 16}), is_refused_with("48x8x16", "block's M is 48", "warp's 32"));
  EXPECT_THAT(tiles({16, 24, 16}, {16, 16, 16}), is_refused_with("block's N is 24", "warp's 16"));
  EXPECT_THAT(tiles({16, 8, 48}, {16, 8, 32}), is_refused_with("block's K is 48", "warp's 32"));
  EXPECT_THAT(tiles({16, 1 << 30, 16}, {16, 1 << 30, 16}), is_refused_with("side of 1073741824", "1024"));
  EXPECT_THAT(tiles({128, 64, 16}, {16, 8, 16}), is_refused_with("64 warps", "32"));
  EXPECT_THAT(tiles({256, 128, 16}, {256, 128, 16}), is_refused_with("1024 accumulators", "512"));
  EXPECT_THAT(tiles({64, 8, 48}, {16, 8, 48}, kBitmap), is_refused_with("K is 48", "divide the 256"));
  EXPECT_THAT(tiles({64, 8, 64}, {16, 8, 32}, kBitmap), is_refused_with("warp's K is 32", "block's 64"));
  EXPECT_THAT(planning({.stages = 1}), is_refused_with("1 stages", "2 to 16"));
  EXPECT_THAT(planning({.stages = 17}), is_refused_with("17 stages", "2 to 16"));
  EXPECT_THAT(tiles({256, 256, 64}, {64, 64, 64}), is_refused_with("131072 bytes of shared memory", "101376"));
  EXPECT_THAT(tiles({0, 0, 0}, {16, 8, 16}), is_refused_with("block's M is 0"));
  EXPECT_THAT(planning({.warp = TileShape{-16, 8, 16}}), is_refused_with("warp's M is -16"));
  EXPECT_THAT(planning({.warp = TileShape{}}), is_refused_with("0x0x0 is empty"));
  EXPECT_THAT(planning({.block = TileShape{100, 8, 16}}), is_refused_with("block's M is 100", "16"));
}

}  // namespace
}  // namespace sievemm::plan
