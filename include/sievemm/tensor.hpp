#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "sievemm/device.hpp"
#include "sievemm/dtype.hpp"

namespace sievemm {

/// Sizes or strides, outermost first, counted in elements.
using Shape = std::vector<std::int64_t>;

/// Throws InputError for a negative size, or a count past 2^56.
std::int64_t element_count(const Shape& shape);
Shape row_major_strides(const Shape& shape);
/// Whether the elements lie in row-major order without gaps.
bool is_contiguous(const Shape& shape, const Shape& strides);
/// "4096x512", or "scalar".
std::string to_string(const Shape& shape);

/// A typed, strided window on memory that someone else owns. Use TensorView or MutableTensorView.
template <class Void>
struct BasicView {
  Void* data = nullptr;
  DType dtype = DType::f32;
  Shape shape;
  Shape strides;
  Device device;

  BasicView() = default;
  /// Row-major, without gaps.
  BasicView(Void* first, DType type, Shape sizes, Device where = cpu())
      : data(first), dtype(type), shape(std::move(sizes)), strides(row_major_strides(shape)), device(where) {}
  BasicView(Void* first, DType type, Shape sizes, Shape steps, Device where = cpu())
      : data(first), dtype(type), shape(std::move(sizes)), strides(std::move(steps)), device(where) {}
  template <class Mutable>
    requires(std::is_const_v<Void> && !std::is_const_v<Mutable>)
  BasicView(const BasicView<Mutable>& other)
      : BasicView(other.data, other.dtype, other.shape, other.strides, other.device) {}

  int rank() const { return static_cast<int>(shape.size()); }
  std::int64_t size() const { return element_count(shape); }
  bool contiguous() const { return is_contiguous(shape, strides); }

  /// The same memory with the last two dimensions exchanged. A vector or a scalar is its own transpose.
  BasicView transposed() const {
    BasicView result = *this;
    if (const std::size_t count = shape.size(); count >= 2) {
      std::swap(result.shape[count - 1], result.shape[count - 2]);
      std::swap(result.strides[count - 1], result.strides[count - 2]);
    }
    return result;
  }

  template <class T>
  auto* as() const {
    return static_cast<std::conditional_t<std::is_const_v<Void>, const T, T>*>(data);
  }
};

using TensorView = BasicView<const void>;
using MutableTensorView = BasicView<void>;

/// A view that keeps its memory alive. Copies share the memory.
template <class Void>
struct Owning : BasicView<Void> {
  std::shared_ptr<const void> owner;

  Owning() = default;
  /// Without `memory` it only borrows, and the caller keeps the elements alive.
  explicit Owning(BasicView<Void> view, std::shared_ptr<const void> memory = nullptr)
      : BasicView<Void>(std::move(view)), owner(std::move(memory)) {}
  template <class Mutable>
    requires(std::is_const_v<Void> && !std::is_const_v<Mutable>)
  Owning(const Owning<Mutable>& other) : BasicView<Void>(other), owner(other.owner) {}
};

using Tensor = Owning<void>;
using ConstTensor = Owning<const void>;

/// A row-major tensor of zeros in host memory, aligned to 64 bytes.
Tensor zeros(DType dtype, Shape shape);

/// A row-major copy of a host tensor in `dtype`. Floats round to nearest even, and with the tensor's own type every bit
/// is kept. Throws InputError, naming the element, if a value overflows, or an integer type can't hold it exactly.
Tensor convert(const TensorView& source, DType dtype);

}  // namespace sievemm
