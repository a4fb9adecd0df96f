// Helpers for reading tensor views.
#pragma once

#include <cstdint>
#include <string_view>

#include "sievemm/tensor.hpp"

namespace sievemm {

/// The place, in elements from the view's start, of element number `index` in row-major order.
std::int64_t element_offset(const TensorView& view, std::int64_t index);

/// The coordinates of element number `index` in row-major order.
Shape coordinates(const Shape& shape, std::int64_t index);

/// Refuses a view whose strides don't match its shape, or that has elements and no memory. `what` names it.
void require_well_formed(const TensorView& view, std::string_view what);

/// A 2-D operand as a back end sees it, with strides in elements.
template <class Void>
struct Strided {
  Void* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 1;
};

}  // namespace sievemm
