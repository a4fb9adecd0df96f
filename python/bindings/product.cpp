// The terms of a product, plans, and the short way in that a layer takes.
#include <nanobind/stl/array.h>
#include <nanobind/stl/variant.h>

#include <array>
#include <variant>

#include "bindings.hpp"
#include "cuda/passes/round_tokens.hpp"
#include "cuda/runtime/allocation.hpp"

namespace sievemm::python {
namespace {

using namespace nb::literals;
using NumberOrArray = std::variant<Array, double>;
using Sizes = std::optional<std::array<int, 3>>;

void make_terms(Terms* self, const NumberOrArray& alpha, const NumberOrArray& w_scale, const NumberOrArray& x_scale,
                const NumberOrArray& beta, const NumberOrArray& out_scale, const std::optional<Array>& c,
                const std::optional<Array>& bias, std::optional<std::string_view> activation,
                std::optional<std::array<float, 2>> clamp, bool gated) {
  Terms terms;
  const auto keep = [&](const Array& array) { return TensorView(terms.tensors.emplace_back(array.tensor)); };
  const auto factor = [&](const NumberOrArray& value) {
    return value.index() == 0 ? Factor(keep(std::get<Array>(value))) : Factor(std::get<double>(value));
  };
  terms.options = {.alpha = factor(alpha),
                   .w_scale = factor(w_scale),
                   .x_scale = factor(x_scale),
                   .beta = factor(beta),
                   .out_scale = factor(out_scale),
                   .gated = gated};
  if (c) terms.options.c = keep(*c);
  if (bias) terms.options.bias = keep(*bias);
  if (activation) terms.options.activation = parse_activation(*activation);
  if (clamp) terms.options.clamp = Clamp{(*clamp)[0], (*clamp)[1]};
  new (self) Terms(std::move(terms));
}

std::optional<TileShape> tile_shape(const Sizes& sizes) {
  if (!sizes) return std::nullopt;
  return TileShape{(*sizes)[0], (*sizes)[1], (*sizes)[2]};
}

void make_plan(Plan* self, const Weight& weight, std::int64_t tokens, std::string_view x_dtype, int threads,
               const Sizes& block, const Sizes& warp, const Sizes& instruction, std::optional<int> stages,
               std::optional<int> split_k) {
  new (self) Plan(weight, {.tokens = tokens,
                           .threads = threads,
                           .x_dtype = parse_dtype(x_dtype),
                           .block = tile_shape(block),
                           .warp = tile_shape(warp),
                           .instruction = tile_shape(instruction),
                           .stages = stages,
                           .split_k = split_k});
}

void run_plan(const Plan& plan, const Array& x, const Array& y, const Terms& terms,
              const std::optional<Array>& workspace, Address stream) {
  RunOptions options = terms.options;
  if (workspace) {
    const MutableTensorView room = workspace->output();
    const std::int64_t bytes = room.contiguous() ? byte_size(room.dtype, room.size()) : 0;
    options.workspace = {room.data, static_cast<std::size_t>(bytes)};
  }
  plan.run(x.tensor, y.output(), options, pointer(stream));
}

void run_weight(const Weight& weight, const Array& x, const Array& y, const Terms& terms, Address stream) {
  matmul(weight, x.tensor, y.output(), terms.options, pointer(stream));
}

void run_grouped(const Weight& weight, const Array& x, const Array& ends, const Array& y, const Terms& terms,
                 Address stream) {
  grouped_matmul(weight, x.tensor, ends.tensor, y.output(), terms.options, pointer(stream));
}

/// A plan that takes the bare addresses of contiguous operands, since describing a tensor from Python takes as long as
/// a launch. The caller vouches for their sizes, types and device.
class LayerPlan {
 public:
  /// With `gated`, Y is SiLU of W's even rows times its odd ones.
  LayerPlan(const Weight& weight, std::int64_t tokens, std::string_view y_dtype, std::optional<Array> w_scale,
            bool gated)
      : weight_(weight),
        plan_(weight, {.tokens = tokens}),
        y_dtype_(parse_dtype(y_dtype)),
        gated_(gated),
        w_scale_(std::move(w_scale)),
        reads_of_scale_(weight.device()) {}

  std::size_t workspace_bytes() const { return plan_.workspace_bytes(); }

  /// The bias has Y's type, and x_scale is an f32 for each token. They and the workspace may be 0, for none.
  void run(std::int64_t tokens, Address x, Address y, Address bias, Address x_scale, Address workspace,
           Address stream) const {
    const Device device = weight_.device();
    RunOptions options{.activation = gated_ ? Activation::silu : Activation::none,
                       .workspace = {pointer(workspace), workspace_bytes()},
                       .gated = gated_};
    if (w_scale_) {
      options.w_scale = w_scale_->tensor;
      reads_of_scale_.note();
    }
    if (x_scale != 0) options.x_scale = TensorView(pointer(x_scale), DType::f32, {tokens}, device);
    if (bias != 0) options.bias = TensorView(pointer(bias), y_dtype_, {weight_.rows()}, device);
    plan_.run({pointer(x), operand_type(weight_.dtype()), {tokens, weight_.columns()}, device},
              {pointer(y), y_dtype_, {tokens, weight_.rows() / (gated_ ? 2 : 1)}, device}, options, pointer(stream));
  }

 private:
  Weight weight_;
  Plan plan_;
  DType y_dtype_;
  bool gated_;
  std::optional<Array> w_scale_;
  gpu::QueuedWork reads_of_scale_;
};

/// Rounds a layer's input on a GPU. It takes bare addresses, as a LayerPlan does.
class InputRounder {
 public:
  InputRounder(int device, std::string_view from, std::string_view to, bool by_tensor, std::optional<Array> scale)
      : round_(cuda(device), parse_dtype(from), parse_dtype(to)),
        scale_(std::move(scale)),
        scaling_{by_tensor, scale_ ? scale_->tensor.as<float>() : nullptr},
        reads_of_scale_(cuda(device)) {}

  /// Returns the address of the scales, which follow the elements in `result`.
  Address run(std::int64_t tokens, std::int64_t columns, Address x, Address result, Address stream) const {
    if (scale_) reads_of_scale_.note();
    round_(pointer(x), tokens, columns, scaling_, pointer(result), pointer(stream));
    return result + gpu::RoundTokens::scales_offset(tokens, columns);
  }

 private:
  gpu::RoundTokens round_;
  std::optional<Array> scale_;
  gpu::RoundTokens::Scaling scaling_;
  gpu::QueuedWork reads_of_scale_;
};

}  // namespace

void bind_product(nb::module_& module) {
  nb::class_<Terms>(module, "Terms")
      .def("__init__", make_terms, "alpha"_a = 1.0, "w_scale"_a = 1.0, "x_scale"_a = 1.0, "beta"_a = 0.0,
           "out_scale"_a = 1.0, "c"_a = nb::none(), "bias"_a = nb::none(), "activation"_a = nb::none(),
           "clamp"_a = nb::none(), "gated"_a = false);

  nb::class_<Plan>(module, "Plan")
      .def("__init__", make_plan, "weight"_a, "tokens"_a, "x_dtype"_a, "threads"_a, "block"_a.none(), "warp"_a.none(),
           "instruction"_a.none(), "stages"_a.none(), "split_k"_a.none(), WithoutGil())
      .def_prop_ro("workspace_bytes", &Plan::workspace_bytes)
      .def_prop_ro("kernel", &Plan::kernel)
      .def("run", run_plan, "x"_a, "y"_a, "terms"_a, "workspace"_a.none(), "stream"_a, WithoutGil());

  nb::class_<LayerPlan>(module, "LayerPlan")
      .def(nb::init<const Weight&, std::int64_t, std::string_view, std::optional<Array>, bool>(), "weight"_a,
           "tokens"_a, "y_dtype"_a, "w_scale"_a.none(), "gated"_a = false, WithoutGil())
      .def_prop_ro("workspace_bytes", &LayerPlan::workspace_bytes)
      .def("run", &LayerPlan::run, WithoutGil());

  nb::class_<InputRounder>(module, "InputRounder")
      .def(nb::init<int, std::string_view, std::string_view, bool, std::optional<Array>>(), "device"_a, "from"_a,
           "to"_a, "by_tensor"_a, "scale"_a.none(), WithoutGil())
      .def_static("result_bytes", gpu::RoundTokens::result_bytes)
      .def("run", &InputRounder::run, WithoutGil());

  module.def("rounded_tokens", rounded_tokens);
  module.def("matmul", run_weight, WithoutGil());
  module.def("grouped_matmul", run_grouped, WithoutGil());
}

}  // namespace sievemm::python
