// Each request is for more than the card has, so it takes nothing from the tests that run beside it.
#include "api/on_device.hpp"
#include "cuda/runtime/allocation.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::testing {
namespace {

class OutOfMemory : public OnDevice {
 protected:
  std::int64_t too_many_bytes() const { return 4 * gpu::properties(device).memory_bytes; }

  static auto says_so() { return ::testing::ThrowsMessage<SystemError>(::testing::HasSubstr("is out of memory")); }
};

TEST_P(OutOfMemory, ATensorOrScratchMemoryIsAnErrorAndAnEarlierWeightStillWorks) {
  const ExactTest exact({.m = 128, .k = 4096, .n = 16}, device);
  const Weight weight(exact.w(), {.device = device, .layout = Layout::bitmap});
  const Plan plan(weight, {.tokens = 16, .split_k = 9});
  ASSERT_GT(plan.workspace_bytes(), 0);
  EXPECT_THAT([&] { empty(DType::u8, {too_many_bytes()}, device); }, says_so());
  EXPECT_THAT([&] { const gpu::StreamMemory scratch(too_many_bytes(), device, nullptr); }, says_so());
  synchronize(device);
  EXPECT_TRUE(exact.is_passed_by([&](const auto& x, const auto& y, const auto& options) { plan.run(x, y, options); }));
}

TEST_P(OutOfMemory, PackingIsAnErrorAndWorksTheNextTime) {
  const ExactCase test{.m = 128, .k = 512, .n = 8, .w = structured(Precision::standard)};
  const ExactTest exact(test, device);
  const Allocator greedy = [&](std::size_t, Device where) { return gpu::allocate(too_many_bytes(), where); };
  for (const Layout layout : {Layout::bitmap, Layout::two_of_four, Layout::split, Layout::gather, Layout::hybrid}) {
    for (const Tensor& w : {exact.w(), exact.placed_w()}) {
      const WeightOptions options{.device = device, .layout = layout, .allocator = greedy};
      EXPECT_THAT([&] { const Weight weight(w, options); }, says_so()) << name(layout);
    }
    expect_exact(test, layout);
  }
}

INSTANTIATE_TEST_SUITE_P(On, OutOfMemory, ::testing::Values(cuda()), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
