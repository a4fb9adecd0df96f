// A refusal for each rule of the sm90 kernels that planner_test.cpp does not reach. Some guard only the default
// configs.
#include "cuda/plan/candidates.hpp"
#include "support/expect.hpp"

namespace sievemm::plan {
namespace {

using kernels::Config;
using kernels::Type;
using ::testing::HasSubstr;

constexpr kernels::Operands kSm90Dense{Layout::dense, Type::f16, Type::f16};

std::string rule_for(TileShape block, kernels::Operands operands = kSm90Dense, std::optional<int> stages = {}) {
  return screen(operands, {.block = block, .stages = stages}, {}).rule;
}

/// The rule that a sound config breaks after a change.
template <class Change>
std::string rule_after(const Change& change, Layout layout = Layout::dense) {
  const int columns = layout == Layout::bitmap ? 256 : 64;
  Config config{.operands = {layout, Type::f16, Type::f16},
                .rows = 128,
                .tokens = 40,
                .columns = columns,
                .stage_columns = columns,
                .stages = 2};
  EXPECT_EQ(broken_rule(config, {}), "");
  change(config);
  return broken_rule(config, {});
}

TEST(HopperRules, EachThatABlockCanBreakGivesItsNumbers) {
  EXPECT_EQ(rule_for({128, 16, 32}), "K is 32, and must be a multiple of 64");
  EXPECT_EQ(rule_for({128, 16, 576}), "K is 576, and can be at most 512");
  EXPECT_EQ(rule_for({320, 16, 64}), "M is 320, and can be at most 256");
  EXPECT_THAT(rule_for({64, 40, 128}, {Layout::two_of_four, Type::s8, Type::s8}), HasSubstr("multiple of 16 in s8"));
  EXPECT_THAT(rule_for({128, 256, 128}, {Layout::dense, Type::e4m3, Type::e4m3, true}), HasSubstr("a thread needs"));
  EXPECT_THAT(rule_for({192, 208, 64}), HasSubstr("N is 208, and the registers"));
  EXPECT_THAT(rule_for({128, 256, 64}, kSm90Dense, 8), HasSubstr("the stages of X take 262144 bytes"));
}

TEST(HopperRules, OneWarpgroupMayTakeAllOfAnSmsMemoryButOnlyHalfOfItsRegisters) {
  const Config config = screen(kSm90Dense, {.block = TileShape{64, 96, 128}, .stages = 5}, {}).kept.at(0);
  EXPECT_EQ(config.blocks_per_sm, 1);
  EXPECT_EQ(config.launch_registers() * config.threads(), 65536 / 2);
}

TEST(HopperRules, EachThatOnlyAConfigCanBreakGivesItsNumbers) {
  EXPECT_THAT(rule_after([](Config& c) { c.staged_tokens = 16; }), HasSubstr("staged 16 tokens"));
  EXPECT_THAT(rule_after([](Config& c) { c.warpgroup_tiles = 3; }), HasSubstr("warpgroups of 192 rows"));
  EXPECT_THAT(rule_after([](Config& c) { c.multicast_ctas = 2; }), HasSubstr("N is 40, and must be a multiple of 16"));
  EXPECT_THAT(rule_after([](Config& c) { c.stage_columns = 32; }, Layout::bitmap), HasSubstr("has 32 columns"));
  const auto tall_in_a_cluster = [](Config& c) {
    c.warpgroup_tiles = 2;
    c.cluster_reduction = true;
  };
  EXPECT_THAT(rule_after(tall_in_a_cluster), HasSubstr("takes 64 rows, not 128"));
}

}  // namespace
}  // namespace sievemm::plan
