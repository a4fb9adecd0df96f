// What each record of the table must hold, so a new layout is tested by being listed.
#include <gmock/gmock.h>

#include <set>

#include "cuda/layouts/ops.hpp"
#include "cuda/plan/layout_cost.hpp"
#include "sievemm/error.hpp"

namespace sievemm::gpu {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(LayoutTable, ListsEveryLayoutOnceUnderANameThatParses) {
  for (std::size_t number = 1; number <= all_layouts().size(); ++number) {
    const auto layout = static_cast<Layout>(number);
    EXPECT_EQ(parse_layout(name(layout)), layout);
    EXPECT_EQ(ops_of(layout).tiled != nullptr, kernels::w_operand_of(layout) != kernels::WOperand::none);
  }
  EXPECT_EQ(layout_names("|", true), "dense|bitmap|2:4|split|hybrid");
}

TEST(LayoutTable, ANumberThatIsNoLayoutIsRefusedOnEachDevice) {
  const auto unknown = static_cast<Layout>(all_layouts().size() + 1);
  EXPECT_THAT([&] { why_unsupported(cuda(), DType::f16, unknown); }, ThrowsMessage<InputError>(HasSubstr("number")));
  EXPECT_THAT([&] { Weight(zeros(DType::f16, {4, 4}), {.layout = unknown}); },
              ThrowsMessage<InputError>(HasSubstr("number")));
}

TEST(LayoutTable, EachEstimatesItsTypicalMasksInWaysWithNamesOfTheirOwn) {
  for (const LayoutOps* ops : all_layouts()) {
    SCOPED_TRACE(ops->name);
    ASSERT_FALSE(ops->typical_masks.empty());
    for (const Mask& mask : ops->typical_masks) {
      plan::LayoutProblem problem{1, 4096, 4096, 1 - mask.sparsity, mask.is_two_of_four ? mask.strays : 1};
      problem.gpu = plan::typical_gpu(90).value();
      EXPECT_TRUE(ops->suits(problem));
      EXPECT_GE(8 * ops->bytes(problem), problem.elements() * ops->min_bits(16));
      for (const std::int64_t tokens : {1, 64, 256, 2048}) {
        EXPECT_GT(ops->us(problem, tokens), ops->bytes(problem) / problem.gpu.peak_bytes_per_us);
        std::set<std::string> names;
        for (const plan::WayEstimate& way : ops->ways(problem, tokens)) {
          EXPECT_TRUE(names.insert(way.name).second) << way.name;
        }
        EXPECT_FALSE(names.empty());
      }
    }
  }
}

TEST(LayoutTable, RemediesNameNoFlagOfTheCommand) {
  for (const LayoutOps* ops : all_layouts()) {
    for (const DType dtype : {DType::f32, DType::f64, DType::s8}) {
      EXPECT_THAT(why_unsupported(cuda(), dtype, ops->layout), Not(HasSubstr("--")));
    }
  }
}

}  // namespace
}  // namespace sievemm::gpu
