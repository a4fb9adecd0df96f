#include "tune/catalogue.hpp"

#include <gmock/gmock.h>

#include <set>

#include "core/text.hpp"
#include "cuda/launch/matmul_source.hpp"
#include "cuda/plan/planner.hpp"
#include "sievemm/error.hpp"

namespace sievemm::tune {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

std::set<std::string> names_in(const Wanted& wanted, const plan::Target& target = {}) {
  std::set<std::string> names;
  for (const gpu::KernelSource& source : catalogue(wanted, target).kernels) {
    EXPECT_TRUE(names.insert(source.kernel).second) << source.kernel << " is listed twice";
  }
  return names;
}

TEST(Catalogue, HasEveryHeaderThatDefinesAKernel) {
  std::set<std::string> listed;
  for (const int capability : {80, 90}) {
    for (const Wanted& wanted : {Wanted{}, Wanted{.quantization = QuantizeOptions{}}}) {
      for (const auto& source : catalogue(wanted, plan::target_of(capability)).kernels) listed.insert(source.header);
    }
  }
  for (const gpu::EmbeddedHeader& header : gpu::embedded_headers()) {
    // The sm80 kernel is compiled from each layout's header.
    const std::string_view path = header.path;
    const bool defines_kernel =
        path.ends_with("/sm80.cuh") || (path != "cuda/device/sm80/matmul.cuh" && contains(header.text, "__global__"));
    EXPECT_EQ(listed.contains(header.path), defines_kernel) << header.path;
  }
}

TEST(Catalogue, HasEveryCandidateOfThePlannerOnEveryPlatform) {
  for (const char* platform : {"sm_80", "sm_89", "sm_90", "compute_80"}) {
    const plan::Target target = parse_platform(platform).target;
    const std::set<std::string> names = names_in({}, target);
    for (const kernels::Operands operands : operands_of({})) {
      const std::vector<std::uint64_t> offsets{0, 4096, 8192};
      const std::span tiles(offsets.data(), operands.layout == Layout::bitmap ? offsets.size() : 0);
      for (const std::int64_t tokens : {1, 24, 100, 5000}) {
        for (const plan::Choice& choice :
             plan::candidates({operands, 64, 256, tokens, 4096, tiles, 100, 1e6, target}, {})) {
          EXPECT_TRUE(names.contains(gpu::matmul_source(choice.config).kernel)) << plan::describe(choice);
        }
      }
    }
  }
}

TEST(Catalogue, Fp8CoversBothTypesOfXAndBothPrecisions) {
  using enum kernels::Type;
  using kernels::Operands;
  constexpr auto kDense = Layout::dense;
  EXPECT_THAT(operands_of({{{DType::e2m1}}, {Layout::dense}}),
              ElementsAre(Operands{kDense, e4m3, e4m3, true}, Operands{kDense, e4m3, e4m3, false},
                          Operands{kDense, e4m3, e5m2, true}, Operands{kDense, e4m3, e5m2, false}));
}

TEST(Catalogue, ATypeAndALayoutNarrowItButKeepThePackersThatAutoTries) {
  const std::set<std::string> names = names_in({{{DType::bf16}}, {Layout::bitmap}});
  EXPECT_THAT(names, Each(Not(::testing::AnyOf(HasSubstr("Type::f16"), HasSubstr("Layout::dense")))));
  for (const char* kernel : {"bitmap_matmul", "compress_two_of_four", "sum_products", "draw_elements", "u64>"}) {
    EXPECT_THAT(names, Contains(HasSubstr(kernel)));
  }
}

TEST(Catalogue, ANamedShapeIsLeftOutWhereItBreaksARuleAndRefusedIfEverywhere) {
  Wanted wanted{{{DType::f16}}, {}, {.block = TileShape{128, 24, 128}}};
  EXPECT_THAT(catalogue(wanted, {}).refusals,
              ElementsAre(AllOf(HasSubstr("--layout bitmap"), HasSubstr("K is 128")), HasSubstr("--layout hybrid")));
  wanted.shape.block->n = 20;
  EXPECT_THAT([&] { catalogue(wanted, {}); }, ThrowsMessage<InputError>(HasSubstr("N is 20")));
}

TEST(Catalogue, GatherHasThreeKernelsAndNoShapes) {
  Wanted wanted{{{DType::f16}}, {Layout::gather}};
  EXPECT_THAT(names_in(wanted), Contains(HasSubstr("matmul")).Times(3));
  wanted.shape.stages = 3;
  EXPECT_THAT([&] { catalogue(wanted, {}); }, ThrowsMessage<InputError>(HasSubstr("no tile shapes")));
}

TEST(Catalogue, PlatformsAreSpelledAsTheCompilerWants) {
  for (const char* text : {"sm_90", "SM_90a", " sm_90 "}) EXPECT_EQ(parse_platform(text).arch, "sm_90a");
  EXPECT_EQ(parse_platform("sm_80").target.shared_bytes, 163 * 1024);
  EXPECT_EQ(parse_platform("compute_80").target.shared_bytes, 99 * 1024);
  for (const char* text : {"", "90", "sm_", "sm_75", "sm_80/..", "compute_90"}) {
    EXPECT_THROW(parse_platform(text), InputError) << text;
  }
}

}  // namespace
}  // namespace sievemm::tune
