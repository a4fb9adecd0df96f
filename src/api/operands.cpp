// Every eager call comes through here, so only a refusal builds a shape or a string.
#include "api/operands.hpp"

#include <algorithm>

#include "api/bare.hpp"
#include "api/overlap.hpp"
#include "api/support.hpp"
#include "core/fail.hpp"
#include "core/placement.hpp"

namespace sievemm {
namespace {

std::span<const std::int64_t> token_shape(const TensorView& view) {
  return std::span(view.shape).first(view.shape.empty() ? 0 : view.shape.size() - 1);
}

void check_shapes(const WeightData& weight, const TensorView& x, const TensorView& y, bool gated, bool grouped) {
  if (x.rank() == 0 || x.shape.back() != weight.columns) {
    refuse("X is {} and W is {}, but X's last dimension must equal W's k = {}. Is one of them transposed?",
           to_string(x.shape), to_string(weight.shape()), weight.columns);
  }
  if (weight.batch && !grouped && (x.rank() < 2 || x.shape[0] != *weight.batch)) {
    refuse(
        "X is {} and W is {}, but X's first dimension must be W's batch of {}. With a stride of 0 there, all share one "
        "X.",
        to_string(x.shape), to_string(weight.shape()), *weight.batch);
  }
  const std::int64_t columns = output_columns(weight.rows, gated);
  if (y.rank() == 0 || y.shape.back() != columns || !std::ranges::equal(token_shape(x), token_shape(y))) {
    Shape expected = x.shape;
    expected.back() = columns;
    refuse("Y is {}, but X ({}) times W ({}) transposed{} is {}. Give Y that shape.", to_string(y.shape),
           to_string(x.shape), to_string(weight.shape()), gated ? ", and gated," : "", to_string(expected));
  }
}

/// Checks what a product reads, given its Y.
class Inputs {
 public:
  Inputs(const WeightData& weight, const TensorView& y) : weight_(weight), y_(y) {}

  void check_apart(const TensorView& input, std::string_view what) const {
    if (y_.size() > 0 && input.size() > 0 && may_overlap(input, y_)) {
      refuse("{} overlaps Y, and is still read while Y is written. Give Y memory of its own.", what);
    }
  }

  void check_scalar(const Factor& factor, std::string_view what) const {
    if (!has_many(factor, what)) return;
    refuse("{} is {}, but it must be one value. w_scale takes one for each row, and x_scale one for each token.", what,
           to_string(factor.tensor->shape));
  }

  void check_by_row(const Factor& factor, std::string_view what) const {
    if (has_many(factor, what)) require_rows(*factor.tensor, what, "one value or ");
  }

  void check_by_token(const Factor& factor, std::string_view what) const {
    const auto tokens = token_shape(y_);
    if (!has_many(factor, what) || std::ranges::equal(factor.tensor->shape, tokens)) return;
    refuse("{} is {}, but it must be one value, or one for each token ({}).", what, to_string(factor.tensor->shape),
           to_string(Shape(tokens.begin(), tokens.end())));
  }

  void check_bias(const TensorView& bias) const {
    check_placement(weight_, bias, kBiasTypes, "The bias");
    require_rows(bias, "The bias", "");
    check_apart(bias, "The bias");
  }

  void check_bare(const std::optional<TensorView>& buffer) const {
    if (!buffer && weight_.bare_bytes == 0) return;
    if (!buffer) refuse("The plan is for a bare buffer, and the options name none. Set `bare`.");
    if (weight_.bare_bytes == 0) refuse("The options name a bare buffer, but W is a Weight. Plan for a BareWeight.");
    check_bare_buffer(*buffer, weight_.bare_bytes, weight_.device);
    check_apart(*buffer, "The bare buffer");
  }

  void check_c(const std::optional<TensorView>& c) const {
    if (!c) refuse("beta is not 0, but there is no C for it to scale. Give one, or leave beta at 0.");
    check_placement(weight_, *c, kOutputTypes, "C");
    if (c->rank() == 0 || c->shape.back() != weight_.rows || !std::ranges::equal(token_shape(*c), token_shape(y_))) {
      Shape expected = y_.shape;
      expected.back() = weight_.rows;
      refuse("C is {}, but it must have {}, {}. A stride of 0 repeats it along a dimension.", to_string(c->shape),
             expected == y_.shape ? "Y's shape" : "a column for each gate and up", to_string(expected));
    }
    if (y_.size() > 0 && !coincide(*c, y_) && may_overlap(*c, y_)) {
      refuse("C overlaps Y without being Y. Give both the same start, type and strides, or memory of their own.");
    }
  }

 private:
  /// Also checks all but its shape.
  bool has_many(const Factor& factor, std::string_view what) const {
    if (!factor.tensor) return false;
    check_placement(weight_, *factor.tensor, kFactorTypes, what);
    if (reinterpret_cast<std::uintptr_t>(factor.tensor->data) % alignof(float) != 0) {
      refuse("{} starts at {}, but it must be aligned to its elements. Move it.", what, factor.tensor->data);
    }
    check_apart(*factor.tensor, what);
    return factor.tensor->size() != 1;
  }

  void require_rows(const TensorView& view, std::string_view what, std::string_view alternative) const {
    const bool by_matrix = view.rank() == 2 && view.shape[0] == weight_.batch;
    if ((view.rank() == 1 || by_matrix) && view.shape.back() == weight_.rows) return;
    refuse("{} is {}, but it must be {}a vector of {}, one for each row of W{}.", what, to_string(view.shape),
           alternative, weight_.rows,
           weight_.batch ? fmt::format(", or {}x{} for the whole batch", *weight_.batch, weight_.rows) : "");
  }

  const WeightData& weight_;
  const TensorView& y_;
};

}  // namespace

void require_type(const WeightData& weight, DType dtype, std::span<const DType> allowed, std::string_view what) {
  if (std::ranges::find(allowed, dtype) != allowed.end()) return;
  refuse("{} is {}, but with {} weights it must be {}. Convert it.", what, name(dtype), name(weight.dtype),
         one_of(allowed));
}

void check_placement(const WeightData& weight, const TensorView& view, std::span<const DType> types,
                     std::string_view what) {
  require_well_formed(view, what);
  require_type(weight, view.dtype, types, what);
  if (view.device != weight.device) {
    refuse("{} is on {} and W on {}, but operands must share a device. Move it with copy_to().", what,
           name(view.device), name(weight.device));
  }
  require_aligned(view, what);
}

void check_workspace(const Workspace& workspace, std::size_t needed) {
  if (workspace.data != nullptr && workspace.bytes < needed) {
    refuse("The workspace has {} bytes, but the plan needs {}. Pass workspace_bytes() of it, or none.", workspace.bytes,
           needed);
  }
  if (reinterpret_cast<std::uintptr_t>(workspace.data) % 16 != 0) {
    refuse("The workspace starts at {}, but it must be aligned to 16 bytes.", workspace.data);
  }
}

void require_beta_for_c(const RunOptions& options) {
  if (options.c && options.beta.is_absent()) refuse("C has no effect without beta. Give beta = 1 to add it as it is.");
}

bool leaves_sums_alone(const RunOptions& options) {
  return options.alpha.is(1) && options.w_scale.is(1) && options.x_scale.is(1) && options.beta.is(0) && !options.bias &&
         options.activation == Activation::none && options.out_scale.is(1) && !options.clamp && !options.gated;
}

std::int64_t output_columns(std::int64_t rows, bool gated) {
  if (gated && rows % 2 != 0) {
    refuse("W has {} rows, but those of a gated product come in pairs: a gate, then its up. Give both.", rows);
  }
  return gated ? rows / 2 : rows;
}

std::int64_t token_count(const WeightData& weight, const TensorView& x) {
  element_count(x.shape);  // refuses sizes whose product would overflow
  std::int64_t tokens = 1;
  for (int axis = weight.batch ? 1 : 0; axis + 1 < x.rank(); ++axis) tokens *= x.shape[axis];
  return tokens;
}

void check_operands(const WeightData& weight, const TensorView& x, const TensorView& y, const RunOptions& options,
                    bool grouped) {
  check_placement(weight, x, x_types(weight.dtype), "X");
  check_placement(weight, y, output_types(weight.dtype), "Y");
  check_shapes(weight, x, y, options.gated, grouped);
  if (!has_own_place_for_each_element(y)) {
    refuse("Y's strides ({}) put several of its elements in one place. Give each its own.", to_string(y.strides));
  }
  const Inputs inputs(weight, y);
  inputs.check_apart(x, "X");
  for (const TensorView& w : weight.borrowed) inputs.check_apart(w, "W, which is used in place,");
  if (weight.buffer) inputs.check_apart(*weight.buffer, "W's buffer");
  inputs.check_bare(options.bare);
  inputs.check_scalar(options.alpha, "alpha");
  inputs.check_by_row(options.w_scale, "w_scale");
  inputs.check_by_token(options.x_scale, "x_scale");
  inputs.check_by_row(options.beta, "beta");
  inputs.check_scalar(options.out_scale, "out_scale");
  require_beta_for_c(options);
  if (!options.beta.is(0)) inputs.check_c(options.c);
  if (options.bias) inputs.check_bias(*options.bias);
  if (options.activation > Activation::silu) {
    refuse("{} is not an Activation. Use one of its names.", static_cast<int>(options.activation));
  }
  if (const auto& clamp = options.clamp; clamp && !(clamp->low <= clamp->high)) {
    refuse("The clamp runs from {} to {}, but it needs two numbers, the lower first. Inf leaves a side open.",
           clamp->low, clamp->high);
  }
}

}  // namespace sievemm
