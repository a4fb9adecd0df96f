#include "api/overlap.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/placement.hpp"

namespace sievemm {

bool has_own_place_for_each_element(const TensorView& y) {
  if (y.contiguous()) return true;
  std::vector<std::pair<std::int64_t, std::int64_t>> steps;
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (y.shape[axis] > 1) steps.emplace_back(std::abs(y.strides[axis]), y.shape[axis]);
  }
  std::ranges::sort(steps);
  std::int64_t reach = 0;
  for (const auto& [stride, size] : steps) {
    if (stride <= reach) return false;
    reach += stride * (size - 1);
  }
  return true;
}

bool may_overlap(const TensorView& input, const TensorView& y) {
  if (!extent_of(input).meets(extent_of(y))) return false;
  if (input.rank() == 0) return true;
  // Two ranges of columns in one buffer interleave without touching.
  const std::int64_t pitch = y.strides[0] * byte_size(y.dtype, 1);
  if (pitch <= 0 || input.strides[0] * byte_size(input.dtype, 1) != pitch) return true;
  const Extent a_row = extent_of(input, 1);
  const Extent b_row = extent_of(y, 1);
  const std::int64_t gap = ((b_row.begin - a_row.begin) % pitch + pitch) % pitch;
  return gap < a_row.end - a_row.begin || pitch - gap < b_row.end - b_row.begin;
}

bool coincide(const TensorView& input, const TensorView& y) {
  for (int axis = 0; axis < y.rank(); ++axis) {
    if (y.shape[axis] > 1 && input.strides[axis] != y.strides[axis]) return false;
  }
  return input.data == y.data && input.dtype == y.dtype;
}

}  // namespace sievemm
