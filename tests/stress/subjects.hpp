// What the stress tests share. Each runs in full on a GPU, as a slow test, and briefly on the CPU.
#pragma once

#include <cstring>
#include <vector>

#include "api/on_device.hpp"
#include "support/strays.hpp"

namespace sievemm::testing {

/// A layout, and weights that suit it.
struct Subject {
  Layout layout;
  Fill w;
  DType dtype = DType::f16;
};

inline std::vector<Subject> subjects_in_every_layout() {
  return {{Layout::bitmap, random_integers(0.5, 1)},
          {Layout::two_of_four, two_of_four()},
          {Layout::split, with_strays(DType::f16, Precision::standard, 20)},
          {Layout::hybrid, random_integers(0.4, 1)},
          {Layout::dense, random_integers(0.9, 1)},
          {Layout::gather, random_integers(0.25, 1)}};
}

/// Naming one selects the sm80 kernel.
inline constexpr TileShape kWarpShape{16, 8, 256};

/// Of two contiguous host tensors of one size.
inline bool same_bytes(const TensorView& first, const TensorView& second) {
  return std::memcmp(first.data, second.data, byte_size(first.dtype, first.size())) == 0;
}

}  // namespace sievemm::testing
