// The way of X into the micro-kernels' layout, and of their sums out to Y: any type, stride and alignment.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/product.hpp"

namespace sievemm::cpu_backend {

struct Range {
  std::int64_t first = 0;
  std::int64_t end = 0;

  constexpr std::int64_t size() const { return end - first; }
  /// Up to `most` indices of the range, from `start` on.
  constexpr Range piece(std::int64_t start, std::int64_t most) const { return {start, std::min(end, start + most)}; }
};

/// Writes this part of X to `tile` as f32 [columns][tokens].
void load_tile(const Strided<const void>& x, DType dtype, Range tokens, Range columns, float* tile);

/// The epilogue: adds the bias to one panel's sums, f32 [tokens][32], and rounds them into Y.
void store_sums(const Product& product, Range tokens, Range rows, const float* sums);

}  // namespace sievemm::cpu_backend
