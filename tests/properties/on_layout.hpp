// The fixture of the properties that hold in every layout on every device.
#pragma once

#include <algorithm>
#include <tuple>

#include "properties/draws.hpp"

namespace sievemm::testing {

class OnLayout : public ::testing::TestWithParam<std::tuple<Layout, Device>> {
 public:
  static auto all() {
    return ::testing::Combine(::testing::Values(Layout::automatic, Layout::bitmap, Layout::two_of_four, Layout::dense,
                                                Layout::gather, Layout::split, Layout::hybrid),
                              ::testing::Values(cpu(), cuda()));
  }

  static std::string label(const ::testing::TestParamInfo<ParamType>& test) {
    std::string text(name(std::get<Layout>(test.param)));
    std::ranges::replace(text, ':', '_');
    return text + (std::get<Device>(test.param).is_cuda() ? "_gpu" : "_cpu");
  }

 protected:
  void SetUp() override {
    if (const std::string why = why_unusable(device); !why.empty()) GTEST_SKIP() << why;
  }

  /// One that the device has in this layout.
  std::pair<DType, Precision> draw_type(Draws& draws) const {
    using enum DType;
    for (;;) {
      const DType dtype =
          draws.pick({f16, f16, f16, bf16, bf16, f32, f32, s8, s8, e4m3, e5m2, e4m3fnuz, e5m2fnuz, e2m1, e2m3, e3m2});
      const Precision precision = draws.pick({Precision::standard, Precision::tf32, Precision::fast_accumulation});
      const bool has_it = why_unsupported(device, dtype, layout, precision).empty();
      if (has_it) return {dtype, precision};
    }
  }

  const Layout layout = std::get<Layout>(GetParam());
  const Device device = std::get<Device>(GetParam());
};

}  // namespace sievemm::testing
