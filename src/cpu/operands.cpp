#include "cpu/operands.hpp"

#include <array>
#include <cstring>

#include "cpu/floats.hpp"
#include "cpu/micro_kernel.hpp"

namespace sievemm::cpu_backend {
namespace {

template <class Element>
float load(const void* array, std::int64_t index) {
  Element element;
  std::memcpy(&element, static_cast<const char*>(array) + index * std::int64_t{sizeof element}, sizeof element);
  return widen(element);
}

template <class Element>
void store(void* array, std::int64_t index, float value) {
  const auto element = narrow<Element>(value);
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

/// Without a bias it is -0, the one value whose addition changes nothing.
std::array<float, kPanelRows> load_bias(const Product& product, Range rows) {
  std::array<float, kPanelRows> bias = {};
  bias.fill(-0.0F);
  if (product.bias == nullptr) return bias;
  with_element_type(product.bias_dtype, [&]<class Element>(Element) {
    for (std::int64_t i = 0; i < rows.size(); ++i) {
      bias[i] = load<Element>(product.bias, (rows.first + i) * product.bias_stride);
    }
  });
  return bias;
}

}  // namespace

void load_tile(const Strided<const void>& x, DType dtype, Range tokens, Range columns, float* tile) {
  with_element_type(dtype, [&]<class Element>(Element) {
    for (std::int64_t token = 0; token < tokens.size(); ++token) {
      const std::int64_t start = (tokens.first + token) * x.row_stride + columns.first * x.column_stride;
      for_each_offset(columns.size(), x.column_stride, [=, data = x.data](std::int64_t column, std::int64_t offset) {
        tile[column * tokens.size() + token] = load<Element>(data, start + offset);
      });
    }
  });
}

void store_sums(const Product& product, Range tokens, Range rows, const float* sums) {
  const std::array<float, kPanelRows> bias = load_bias(product, rows);
  const Strided<void> y = product.y;
  with_element_type(product.y_dtype, [&]<class Element>(Element) {
    for (std::int64_t token = tokens.first; token < tokens.end; ++token, sums += kPanelRows) {
      const std::int64_t start = token * y.row_stride + rows.first * y.column_stride;
      for_each_offset(rows.size(), y.column_stride, [=, &bias](std::int64_t row, std::int64_t offset) {
        store<Element>(y.data, start + offset, sums[row] + bias[row]);
      });
    }
  });
}

}  // namespace sievemm::cpu_backend
