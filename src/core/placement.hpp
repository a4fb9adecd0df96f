// Where a view's elements lie in memory.
#pragma once

#include <cstdint>
#include <string_view>

#include "sievemm/tensor.hpp"

namespace sievemm {

/// Refuses a view on a GPU whose elements are not aligned to their size. `what` names it.
void require_aligned(const TensorView& view, std::string_view what);

/// The addresses from a view's lowest element to past its highest.
struct Extent {
  std::intptr_t begin;
  std::intptr_t end;

  bool meets(Extent other) const { return begin < other.end && other.begin < end; }
};

/// Of a view with at least one element, over its dimensions from `first_axis` on.
Extent extent_of(const TensorView& view, int first_axis = 0);

}  // namespace sievemm
