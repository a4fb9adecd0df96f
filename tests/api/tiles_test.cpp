#include <random>

#include "api/on_device.hpp"
#include "cuda/plan/nearest.hpp"
#include "plan/sm80_shapes.hpp"

namespace sievemm::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::vector<TileQuery> all_queries() {
  std::vector<TileQuery> queries;
  for (const int architecture : {80, 89, 90}) {
    queries.push_back({.layout = Layout::bitmap, .compute_capability = architecture});
    queries.push_back({.dtype = DType::f32, .compute_capability = architecture});
    for (const auto [dtype, precision] : kSparseTypes) {
      for (const Layout layout : {Layout::dense, Layout::two_of_four})
        queries.push_back({dtype, layout, precision, architecture});
    }
  }
  return queries;
}

std::vector<std::string> nearest(const PlanOptions& options, const TileQuery& query = {}) {
  std::vector<std::string> flags;
  for (const PlanOptions& one : check_tiles(query, options).nearest) flags.push_back(plan::as_flags(one));
  return flags;
}

TEST(Tiles, EachThatIsListedFitsAnSmAndMayBeNamed) {
  for (const TileQuery& query : all_queries()) {
    const std::vector<Tile> tiles = list_tiles(query);
    EXPECT_TRUE(tiles.at(0).is_default);
    EXPECT_EQ(tiles[0].warp.has_value(),
              query.compute_capability != 90 || (query.dtype == DType::f32 && query.precision != Precision::tf32));
    for (const Tile& tile : tiles) {
      SCOPED_TRACE(plan::spelled(tile.block));
      EXPECT_EQ(check_tiles(query, {.block = tile.block, .warp = tile.warp, .stages = tile.stages}).refusal, "");
      EXPECT_THAT(tile.warnings, IsEmpty());
      EXPECT_GT(tile.resources.occupancy, 0);
      EXPECT_LE(tile.resources.occupancy, 1);
      EXPECT_LE(tile.resources.blocks_per_sm * tile.resources.shared_bytes, (query.compute_capability == 89 ? 100 : 228)
                                                                                << 10);
    }
  }
}

TEST(Tiles, AShapesResourcesFollowFromIt) {
  const PlanOptions options{.block = TileShape{128, 128, 32}, .warp = TileShape{64, 32, 32}, .stages = 4};
  const TileResources takes = check_tiles({.compute_capability = 89}, options).tiles.at(0).resources;
  EXPECT_EQ(takes.warps, 8);
  EXPECT_EQ(takes.shared_bytes, 4 * (128 + 128) * 32 * 2);
  EXPECT_EQ(takes.blocks_per_sm, 1);
  EXPECT_DOUBLE_EQ(takes.occupancy, 8.0 / 48);
}

TEST(Tiles, TheAwkwardShapesAreAllowedEverywhereAndTheSlowOnesWarnedOf) {
  for (const int architecture : {80, 89, 90}) {
    for (const PlanOptions& options : awkward_s8_shapes()) {
      const Tile tile = check_tiles({.dtype = DType::s8, .compute_capability = architecture}, options).tiles.at(0);
      EXPECT_EQ(tile.reason, "");
      EXPECT_EQ(::testing::Value(tile.warnings, Contains(HasSubstr("one warp"))), options.block == options.warp);
      EXPECT_EQ(::testing::Value(tile.warnings, Contains(HasSubstr("spill"))),
                options.warp->m * options.warp->n >= 64 * 128);
    }
  }
}

TEST(Tiles, TheNearestChangeOnlyWhatTheyMust) {
  EXPECT_THAT(nearest({.block = TileShape{100, 16, 256}}, {.layout = Layout::bitmap}),
              ElementsAre("--block 128x16x256", "--block 64x16x256"));
  EXPECT_THAT(nearest({.block = TileShape{128, 128, 32}, .warp = TileShape{48, 64, 32}}),
              ElementsAre("--block 144x128x32 --warp 48x64x32", "--block 96x128x32 --warp 48x64x32"));
  EXPECT_THAT(nearest({.block = TileShape{128, 128, 64}}, {.dtype = DType::s8}),
              ElementsAre("--block 128x128x128", "--block 128x128x64 --warp 64x64x64"));
  EXPECT_THAT(nearest({.instruction = TileShape{8, 8, 4}}), ElementsAre("--instruction 16x8x8"));
  EXPECT_THAT(nearest({.stages = 1}), ElementsAre("--stages 2"));
  EXPECT_THAT(nearest({.split_k = 999}), ElementsAre("--split-k 256"));
}

TEST(Tiles, EveryRefusalHasSuggestionsAndEachOfThemIsAllowed) {
  std::mt19937 random(1);
  constexpr std::array kSizes{-8, 0, 1, 8, 12, 16, 32, 40, 64, 64, 100, 128, 128, 256, 512, 2'000'000'000};
  const auto size = [&] { return kSizes.at(random() % kSizes.size()); };
  const auto maybe = [&](auto value) { return random() % 2 == 0 ? std::optional(value) : std::nullopt; };
  for (const TileQuery& query : all_queries()) {
    for (int turn = 0; turn < 3; ++turn) {
      const PlanOptions options{.block = maybe(TileShape{size(), size(), size()}),
                                .warp = maybe(TileShape{size(), size(), size() | 8}),
                                .instruction = turn == 0 ? maybe(TileShape{16, 8, size()}) : std::nullopt,
                                .stages = maybe(size() % 20),
                                .split_k = maybe(size())};
      SCOPED_TRACE(plan::as_flags(options));
      const TileCheck check = check_tiles(query, options);
      EXPECT_EQ(check.nearest.empty(), check.ok());
      for (const PlanOptions& other : check.nearest) {
        EXPECT_EQ(check_tiles(query, other).refusal, "");
        EXPECT_THAT(check.refusal, HasSubstr(plan::as_options(other)));
      }
    }
  }
}

TEST(Tiles, AQueryThatNoKernelServesIsRefused) {
  EXPECT_THAT([] { list_tiles({.compute_capability = 75}); }, is_refused_with("sm_75", "sm_80 or later"));
  EXPECT_THAT([] { list_tiles({.dtype = DType::f32, .layout = Layout::two_of_four}); },
              is_refused_with("only as tf32"));
  EXPECT_THAT([] { list_tiles({.dtype = DType::f64}); }, is_refused_with("not f64"));
}

using Shapes = OnDevice;

TEST_P(Shapes, APlanRefusesWithTheSameRuleAndSuggestionsOnEitherDevice) {
  const Weight weight(ones(64, 64, DType::s8));
  PlanOptions options{.tokens = 7, .block = TileShape{128, 128, 64}, .warp = TileShape{48, 64, 64}};
  EXPECT_THAT([&] { Plan(weight, options); },
              is_refused_with("block's M is 128", "warp's 48", "block=144x128x64 warp=48x64x64"));
  options.block->m = 144;
  const Tensor y = empty(DType::s32, {7, 64}, device);
  Plan(weight, options).run(ones(7, 64, DType::s8), y);
  EXPECT_THAT(values_of(y), ::testing::Each(64));
}

INSTANTIATE_TEST_SUITE_P(On, Shapes, OnDevice::both(), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
