// The configs and problems on which the sm80 kernel is tested.
#pragma once

#include <fmt/core.h>

#include <initializer_list>
#include <string>
#include <vector>

#include "cuda/layouts/ops.hpp"
#include "cuda/plan/candidates.hpp"
#include "cuda/plan/sm80.hpp"
#include "cuda/plan/types.hpp"
#include "plan/sm80_shapes.hpp"
#include "support/fills.hpp"

namespace sievemm::testing {

/// The same choices with every compiler and library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed << 32) {}

  int roll(int least, int most) { return least + static_cast<int>(scramble(++state_) % (most - least + 1)); }
  bool one_in(int count) { return roll(1, count) == 1; }

  template <class Range>
  auto pick(const Range& choices) {
    return *(std::begin(choices) + roll(0, static_cast<int>(std::size(choices)) - 1));
  }
  template <class Value>
  Value pick(std::initializer_list<Value> choices) {
    return pick<std::initializer_list<Value>>(choices);
  }

 private:
  std::uint64_t state_;
};

/// A config as a caller names it.
struct Sm80Case {
  kernels::Operands operands;
  PlanOptions options;
  std::uint64_t seed = 0;

  /// For the GPU with the least shared memory.
  static constexpr plan::Target kTarget = plan::target_of(89);

  kernels::Config config() const { return plan::configs_asked_for(operands, options, kTarget).front(); }

  std::string name() const {
    const auto spelled = [](TileShape shape) { return fmt::format("{}x{}x{}", shape.m, shape.n, shape.k); };
    return fmt::format("{}_{}_{}_{}_{}_{}", seed, gpu::ops_of(operands.layout).folder,
                       sievemm::name(gpu::host_type(operands.w)), sievemm::name(gpu::host_type(operands.x)),
                       spelled(options.block.value()), spelled(options.warp.value()));
  }
};

inline std::vector<Sm80Case> awkward_sm80_cases() {
  std::vector<Sm80Case> cases;
  for (const PlanOptions& options : awkward_s8_shapes()) {
    cases.push_back({{Layout::dense, kernels::Type::s8, kernels::Type::s8}, options, cases.size()});
  }
  return cases;
}

inline std::vector<Sm80Case> default_sm80_cases() {
  std::vector<Sm80Case> cases;
  for (const kernels::Operands operands : all_warp_operands()) {
    for (const kernels::Config& config : plan::sm80::defaults(operands)) {
      cases.push_back({operands,
                       {.block = TileShape{config.rows, config.tokens, config.columns},
                        .warp = TileShape{config.warp.m, config.warp.n, config.warp.k}},
                       cases.size()});
    }
  }
  return cases;
}

/// Mostly small, since those compile fast, and mostly not powers of two.
inline Sm80Case random_sm80_case(std::uint64_t seed) {
  Dice dice(seed);
  const Layout layout =
      seed % 20 == 0
          ? Layout::hybrid
          : dice.pick({Layout::bitmap, Layout::two_of_four, Layout::two_of_four, Layout::dense, Layout::dense});
  std::vector<kernels::Operands> choices = all_warp_operands();
  std::erase_if(choices, [&](kernels::Operands operands) { return operands.layout != layout; });
  Sm80Case test{dice.pick(choices), {}, seed};
  if (kernels::is_fp8(test.operands.w)) {
    test.operands.x = dice.pick({kernels::Type::e4m3, kernels::Type::e5m2});
    test.operands.promotes = dice.one_in(2);
  }
  do {
    const int k =
        dice.pick({kernels::longest_instruction(test.operands), kernels::shortest_instruction(test.operands)});
    const TileShape warp{16 * dice.pick({1, 1, 1, 2, 2, 3, 4}), 8 * dice.pick({1, 1, 2, 2, 3, 4, 5, 7}),
                         k * dice.pick({1, 1, 2, 2, 3, 4, 5, 8, 16})};
    test.options = {
        .block = TileShape{warp.m * dice.roll(1, 5), warp.n * dice.roll(1, 3), warp.k * dice.pick({1, 1, 1, 2, 3})},
        .warp = warp,
        .instruction = TileShape{16, 8, k},
        .stages = dice.pick({2, 2, 3, 3, 4, 5, 7})};
  } while (!plan::broken_rule(test.config(), Sm80Case::kTarget).empty());
  return test;
}

inline std::vector<Sm80Case> random_sm80_cases() {
  constexpr std::uint64_t kCount = 300;
  std::vector<Sm80Case> cases;
  cases.reserve(kCount);
  for (std::uint64_t seed = 0; seed < kCount; ++seed) cases.push_back(random_sm80_case(seed));
  return cases;
}

}  // namespace sievemm::testing
