#pragma once

#include <array>

#include "calls.hpp"

namespace sievemm::sparse_lt {

/// sievemm's planner chooses the kernel and the split of k, so these are only kept for the program to read again.
struct Selection {
  static constexpr std::uint64_t kTag = 0x5133'0004'9e37'79b9;
  static constexpr std::string_view kName = "The algorithm selection";
  /// More than NVIDIA's library has, so that an id which a program has stored is still taken.
  static constexpr int kConfigs = 64;

  /// By attribute, from kConfigId on.
  std::array<int, kSplitKBuffers + 1> values = {0, kConfigs, 5, -1, kInOneKernel, 0};
};

}  // namespace sievemm::sparse_lt
