#include "core/placement.hpp"

#include <cstdlib>

#include "core/fail.hpp"

namespace sievemm {

void require_aligned(const TensorView& view, std::string_view what) {
  const std::int64_t bytes = byte_size(view.dtype, 1);
  if (view.device.is_cuda() && reinterpret_cast<std::uintptr_t>(view.data) % bytes != 0) {
    refuse("{} starts at {}, but a GPU reads {} only at multiples of {} bytes. Move it to one.", what, view.data,
           name(view.dtype), bytes);
  }
}

Extent extent_of(const TensorView& view, int first_axis) {
  std::int64_t before = 0;
  std::int64_t from_first = 1;
  for (int axis = first_axis; axis < view.rank(); ++axis) {
    const std::int64_t reach = (view.shape[axis] - 1) * view.strides[axis];
    (reach < 0 ? before : from_first) += std::abs(reach);
  }
  const auto start = reinterpret_cast<std::intptr_t>(view.data);
  return {start - byte_size(view.dtype, before), start + byte_size(view.dtype, from_first)};
}

}  // namespace sievemm
