#include "cpu/operands.hpp"

#include <cstring>

#include "cpu/elements.hpp"
#include "cpu/kernels/micro_kernel.hpp"

namespace sievemm::cpu_backend {
namespace {

template <class Element>
float load(const void* array, std::int64_t index) {
  Element element;
  std::memcpy(&element, static_cast<const char*>(array) + index * std::int64_t{sizeof element}, sizeof element);
  return widen(element);
}

template <class Element>
void store(void* array, std::int64_t index, Element element) {
  std::memcpy(static_cast<char*>(array) + index * std::int64_t{sizeof element}, &element, sizeof element);
}

/// Calls `action(i, i * stride)` for each i below `count`. The usual stride gets its own loop, which vectorises.
template <class Action>
void for_each_offset(std::int64_t count, std::int64_t stride, Action action) {
  if (stride == 1) {
    for (std::int64_t i = 0; i < count; ++i) action(i, i);
  } else {
    for (std::int64_t i = 0; i < count; ++i) action(i, i * stride);
  }
}

/// Calls `action(place in [tokens][32], offset in the matrix)` for each element of this part of it.
template <class Void, class Action>
void for_each_in_panel(Strided<Void> matrix, Range tokens, Range rows, Action action) {
  for (std::int64_t token = 0; token < tokens.size(); ++token) {
    const std::int64_t start = (tokens.first + token) * matrix.row_stride + rows.first * matrix.column_stride;
    for_each_offset(rows.size(), matrix.column_stride,
                    [=](std::int64_t row, std::int64_t offset) { action(token * kPanelRows + row, start + offset); });
  }
}

}  // namespace

void load_tile(const Strided<const void>& x, DType dtype, Range tokens, Range columns, std::int64_t pitch,
               float* tile) {
  if (pitch > tokens.size()) std::fill_n(tile, columns.size() * pitch, 0.0F);
  with_element_type(dtype, [&]<class Element>(Element) {
    for (std::int64_t token = 0; token < tokens.size(); ++token) {
      const std::int64_t start = (tokens.first + token) * x.row_stride + columns.first * x.column_stride;
      for_each_offset(columns.size(), x.column_stride, [=, data = x.data](std::int64_t column, std::int64_t offset) {
        tile[column * pitch + token] = load<Element>(data, start + offset);
      });
    }
  });
}

void load_panel(const Strided<const void>& matrix, DType dtype, Range tokens, Range rows, float* values) {
  with_output_type(dtype, [&]<class Element>(Element) {
    for_each_in_panel(matrix, tokens, rows, [values, data = matrix.data](std::int64_t place, std::int64_t offset) {
      values[place] = load<Element>(data, offset);
    });
  });
}

void store_panel(const Product& product, Range tokens, Range rows, const float* values) {
  with_output_type(product.y_dtype, [&]<class Element>(Element) {
    for_each_in_panel(product.y, tokens, rows, [values, y = product.y.data](std::int64_t place, std::int64_t offset) {
      store(y, offset, narrow<Element>(values[place]));
    });
  });
}

void store_panel(const Product& product, Range tokens, Range rows, const std::int32_t* values) {
  for_each_in_panel(product.y, tokens, rows, [values, y = product.y.data](std::int64_t place, std::int64_t offset) {
    store(y, offset, values[place]);
  });
}

}  // namespace sievemm::cpu_backend
