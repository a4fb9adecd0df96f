// The configs on which the split kernels are tested.
#pragma once

#include <vector>

#include "kernels/configs.hpp"
#include "kernels/sm80_cases.hpp"

namespace sievemm::testing {

inline std::vector<kernels::Operands> split_operands() {
  std::vector<kernels::Operands> all = all_operands();
  std::erase_if(all, [](kernels::Operands operands) { return operands.layout != Layout::two_of_four; });
  for (kernels::Operands& operands : all) operands.layout = Layout::split;
  return all;
}

/// The quick ones cover every type, all sm90 defaults with and without promotion, and odd shapes of both
/// kernels. The slow ones are the other defaults, and more odd shapes.
struct SplitConfigs {
  std::vector<kernels::Config> quick;
  std::vector<kernels::Config> slow;

  SplitConfigs() {
    std::size_t turn = 0;
    for (const kernels::Operands operands : split_operands()) {
      const bool is_usual = operands.x == kernels::Type::f16 || operands.x == kernels::Type::e4m3;
      for (const kernels::Config& config : default_configs(operands)) add(config, is_usual || ++turn % 7 == 0);
      for (const kernels::Config& config : plan::sm80::defaults(operands)) add(config, ++turn % 5 == 0);
    }
    // K-tiles of 9 and of 20 tiles, which don't divide a warp, in as few as two stages.
    const kernels::Operands f16{Layout::split};
    add(gpu::tiled_ops_of(Layout::split).fit(f16, {192, 24, 192}, std::nullopt, false), true);
    add(gpu::tiled_ops_of(Layout::split).fit(f16, {256, 8, 320}, 2, false), true);
    add_random_warp_shapes();
  }

 private:
  void add(const kernels::Config& config, bool is_quick) { (is_quick ? quick : slow).push_back(config); }

  void add_random_warp_shapes() {
    for (std::uint64_t seed = 0, found = 0; found < 40; ++seed) {
      Sm80Case test = random_sm80_case(seed);
      if (test.operands.layout != Layout::two_of_four) continue;
      test.operands.layout = Layout::split;
      add(test.config(), found++ < 12);
    }
  }
};

}  // namespace sievemm::testing
