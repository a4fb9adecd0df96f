#include "api/products.hpp"

#include <utility>

#include "api/operands.hpp"

namespace sievemm {
namespace {

/// Null for a number, or a tensor of one element.
const TensorView* varying(const Factor& factor) {
  return factor.tensor && factor.tensor->size() > 1 ? &*factor.tensor : nullptr;
}

/// Of a term that is [m] or [batch, m].
std::int64_t batch_stride(const TensorView* by_row) {
  return by_row != nullptr && by_row->rank() == 2 ? by_row->strides[0] : 0;
}

epilogue::Vector vector_of(const Factor& factor) {
  if (!factor.tensor) return {.number = factor.number};
  return {.values = factor.tensor->as<float>(),
          .stride = varying(factor) ? factor.tensor->strides.back() : 0,
          .matrix_stride = batch_stride(varying(factor))};
}

/// The first token's product.
Product start_of(const TensorView& x, const MutableTensorView& y, const RunOptions& options) {
  const Clamp clamp = options.clamp.value_or(Clamp{});
  Product product{.tokens = 1,
                  .x = {x.data, 0, x.strides.back()},
                  .x_dtype = x.dtype,
                  .y = {y.data, 0, y.strides.back()},
                  .y_dtype = y.dtype,
                  .terms = {.alpha = vector_of(options.alpha),
                            .w_scale = vector_of(options.w_scale),
                            .x_scale = vector_of(options.x_scale),
                            .beta = vector_of(options.beta),
                            .out_scale = vector_of(options.out_scale),
                            .activation = static_cast<epilogue::Curve>(options.activation),
                            .gated = options.gated,
                            .clamps = options.clamp.has_value(),
                            .low = clamp.low,
                            .high = clamp.high},
                  .sums_are_final = leaves_sums_alone(options),
                  .bare_buffer = options.bare ? options.bare->data : nullptr};
  if (options.bias) {
    product.bias = options.bias->data;
    product.bias_stride = options.bias->strides.back();
    product.bias_matrix_stride = batch_stride(&*options.bias);
    product.bias_dtype = options.bias->dtype;
  }
  if (!options.beta.is(0)) {
    product.c = {options.c->data, 0, options.c->strides.back()};
    product.c_dtype = options.c->dtype;
  }
  return product;
}

}  // namespace

bool Products::Axis::continues_in(const Axis& next) const {
  return x == next.size * next.x && y == next.size * next.y && c == next.size * next.c &&
         x_scale == next.size * next.x_scale;
}

void Products::Axis::advance(Product& product, std::int64_t steps) const {
  if (steps == 0) return;
  move_by(product.x.data, product.x_dtype, steps * x);
  move_by(product.y.data, product.y_dtype, steps * y);
  move_by(product.c.data, product.c_dtype, steps * c);
  product.terms.x_scale.values += steps * x_scale;
}

Products::Products(const TensorView& x, const MutableTensorView& y, const RunOptions& options, bool batched) {
  if (y.size() == 0) return;
  first_ = start_of(x, y, options);
  const TensorView* x_scale = varying(options.x_scale);
  const auto axis_at = [&](int axis) {
    return Axis{.size = y.shape[axis],
                .x = x.shape.back() > 0 ? x.strides[axis] : 0,  // an empty X may have no memory to move in
                .y = y.strides[axis],
                .c = first_.c.data != nullptr ? options.c->strides[axis] : 0,
                .x_scale = x_scale != nullptr ? x_scale->strides[axis] : 0};
  };
  if (batched) batch_ = axis_at(0);

  // Each product takes the longest run of dimensions that merge.
  Axis inner{.x = x.shape.back(), .y = y.shape.back()};
  parts_ = 1;
  for (int axis = y.rank() - 2, outermost = batched ? 1 : 0; axis >= outermost;) {
    Axis run = axis_at(axis--);
    for (; axis >= outermost && (y.shape[axis] == 1 || axis_at(axis).continues_in(run)); --axis) {
      run.size *= y.shape[axis];
    }
    if (run.size > inner.size) std::swap(run, inner);
    if (run.size > 1) outer_.push_back(run);
    parts_ *= run.size;
  }
  first_.tokens = inner.size;
  first_.x.row_stride = inner.x;
  first_.y.row_stride = inner.y;
  first_.c.row_stride = inner.c;
  first_.terms.x_scale.stride = inner.x_scale;
}

Product Products::at(std::int64_t matrix, std::int64_t part) const {
  Product product = first_;
  batch_.advance(product, matrix);
  product.skip_matrices(matrix);
  for (const Axis& axis : outer_) {
    axis.advance(product, part % axis.size);
    part /= axis.size;
  }
  return product;
}

std::optional<Product> Products::joined() const {
  if (parts_ != 1) return std::nullopt;
  Product product = first_;
  if (product.tokens == 1) {
    product.x.row_stride = batch_.x != 0 ? batch_.x : product.x.row_stride;
    product.y.row_stride = batch_.y;
    product.c.row_stride = batch_.c;
    product.terms.x_scale.stride = batch_.x_scale;
  }
  const std::int64_t each = product.tokens;
  const bool x_continues = batch_.x == 0 || batch_.x == each * product.x.row_stride;
  if (!x_continues || batch_.x_scale != each * product.terms.x_scale.stride) return std::nullopt;
  product.tokens *= batch_.size;
  product.groups = {.count = batch_.size,
                    .share_x = batch_.x == 0,
                    .y_skip = batch_.y - each * product.y.row_stride,
                    .c_skip = batch_.c - each * product.c.row_stride};
  return product;
}

Product tokens_of(Product product, std::int64_t first, std::int64_t count) {
  if (product.x.data != nullptr) move_by(product.x.data, product.x_dtype, first * product.x.row_stride);
  move_by(product.y.data, product.y_dtype, first * product.y.row_stride);
  move_by(product.c.data, product.c_dtype, first * product.c.row_stride);
  product.terms.x_scale.values += first * product.terms.x_scale.stride;
  product.tokens = count;
  return product;
}

}  // namespace sievemm
