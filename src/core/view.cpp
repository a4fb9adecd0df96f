#include "core/view.hpp"

#include "core/fail.hpp"

namespace sievemm {

std::int64_t element_offset(const TensorView& view, std::int64_t index) {
  std::int64_t offset = 0;
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    offset += index % view.shape[axis] * view.strides[axis];
    index /= view.shape[axis];
  }
  return offset;
}

Shape coordinates(const Shape& shape, std::int64_t index) {
  Shape result(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    result[axis] = index % shape[axis];
    index /= shape[axis];
  }
  return result;
}

void require_well_formed(const TensorView& view, std::string_view what) {
  if (view.strides.size() != view.shape.size()) {
    refuse("{} has {} dimensions but {} strides. Give one stride a dimension.", what, view.shape.size(),
           view.strides.size());
  }
  if (view.size() > 0 && view.data == nullptr) {
    refuse("{} has the shape {} but its data pointer is null. Point it at the elements.", what, to_string(view.shape));
  }
}

}  // namespace sievemm
