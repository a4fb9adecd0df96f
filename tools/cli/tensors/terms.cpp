#include "cli/tensors/terms.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "api/operands.hpp"
#include "cli/parse.hpp"
#include "cli/tensors/operands.hpp"
#include "core/context.hpp"
#include "io/format.hpp"
#include "sievemm/io.hpp"

namespace sievemm::cli {
namespace {

TermFiles::Value parse_value(const std::string& text) {
  if (const std::optional<float> number = parse_float(text)) {
    if (!std::isfinite(*number)) refuse("'{}' is not finite, so no output would be. Give a finite number.", text);
    return *number;
  }
  if (std::error_code missing; !std::filesystem::exists(io::parse_spec(text).path, missing)) {
    refuse("'{}' is neither a number, such as 0.5 or 1e-3, nor a file that exists.", text);
  }
  return text;
}

Clamp parse_clamp(std::string_view text) {
  const std::vector<std::optional<float>> ends = list_of(parse_float)(text);
  if (ends.size() != 2 || !ends[0] || !ends[1] || !(*ends[0] <= *ends[1])) {
    refuse("'{}' is not a range. Write LO,HI with the lower first, such as -6,6 or 0,inf.", text);
  }
  return {*ends[0], *ends[1]};
}

/// What a term's tensor may be.
struct Rule {
  std::string_view option;
  std::vector<Shape> shapes;
  std::string_view meaning;                     ///< of those shapes
  std::span<const DType> types = kFactorTypes;  ///< any other becomes f32
};

/// Checkpoints keep a scale for each row as a column, [m, 1], so a last size of 1 is dropped where that helps.
ConstTensor fitted(ConstTensor tensor, const Rule& rule) {
  const auto fits = [&](const Shape& shape) { return std::ranges::count(rule.shapes, shape) > 0; };
  if (fits(tensor.shape)) return tensor;
  if (tensor.rank() > 0 && tensor.shape.back() == 1 && fits({tensor.shape.begin(), tensor.shape.end() - 1})) {
    tensor.shape.pop_back();
    tensor.strides.pop_back();
    return tensor;
  }
  std::string wanted;
  for (const Shape& shape : rule.shapes) wanted += (wanted.empty() ? "" : " or ") + to_string(shape);
  refuse("The tensor is {}, but {} takes {}: {}.", to_string(tensor.shape), rule.option, wanted, rule.meaning);
}

class Loader {
 public:
  explicit Loader(Terms& terms) : terms_(terms) {}

  TensorView tensor(const std::string& spec, const Rule& rule, bool transposed = false) {
    return keep(oriented(load_tensor(spec), transposed), spec, rule);
  }

  Factor factor(const TermFiles::Value& value, Rule rule) {
    if (const float* number = std::get_if<float>(&value)) return *number;
    const auto& spec = std::get<std::string>(value);
    const ConstTensor stored = load_tensor(spec);
    if (stored.size() == 1) rule.shapes = {stored.shape};
    return keep(stored, spec, rule);
  }

 private:
  TensorView keep(const ConstTensor& stored, const std::string& spec, const Rule& rule) {
    const DType dtype = std::ranges::count(rule.types, stored.dtype) > 0 ? stored.dtype : DType::f32;
    return terms_.tensors.emplace_back(in_type(about(spec, [&] { return fitted(stored, rule); }), dtype, spec));
  }

  Terms& terms_;
};

}  // namespace

Terms Terms::on(Device device) const {
  Terms moved = *this;
  RunOptions& run = moved.options;
  for (std::optional<TensorView>* view : {&run.alpha.tensor, &run.w_scale.tensor, &run.x_scale.tensor, &run.beta.tensor,
                                          &run.out_scale.tensor, &run.c, &run.bias}) {
    if (*view) *view = moved.tensors.emplace_back(on_device(ConstTensor(**view), device));
  }
  return moved;
}

void TermFiles::add_options(std::vector<Option>& options) {
  constexpr const char* kValue = "NUMBER|FILE[:NAME]";
  options.insert(
      options.end(),
      {{"--alpha", kValue, "Scales the product", into(alpha, parse_value)},
       {"--w-scale", kValue, "Scales the product: one value, or one for each row of W", into(w_scale, parse_value)},
       {"--x-scale", kValue, "Scales the product: one value, or one for each token", into(x_scale, parse_value)},
       {"--beta", kValue, "Scales C: one value, or one for each row of W", into(beta, parse_value)},
       {"--c", "FILE[:NAME]", "Added after scaling by --beta. It is stored as Y is", into(c)},
       {"--bias", "FILE[:NAME]", "A vector [m] to add to each token's outputs", into(bias)},
       {"--activation", "relu|gelu|gelu-tanh|silu", "Applied after the bias", into(activation, parse_activation)},
       flag("--gated", "W's rows alternate gate and up, and Y is activation(gate) * up", gated),
       {"--out-scale", kValue, "Scales the activation's result", into(out_scale, parse_value)},
       {"--clamp", "LO,HI", "Limits each output, last of all", into(clamp, parse_clamp)}});
}

std::vector<std::string> TermFiles::inputs() const {
  std::vector<std::string> specs;
  if (bias) specs.push_back(*bias);
  for (const Value& value : {alpha, w_scale.value_or(1.0F), x_scale, beta.value_or(0.0F), out_scale}) {
    if (const auto* spec = std::get_if<std::string>(&value)) specs.push_back(*spec);
  }
  return specs;
}

Terms TermFiles::load(const TermShapes& shapes) const {
  constexpr std::string_view kByRow = "a value for each row of W, or one for all";
  std::vector<Shape> rows = {{shapes.y.back()}};
  if (shapes.batched) rows.push_back({shapes.y.front(), shapes.y.back()});
  const Shape tokens(shapes.y.begin(), shapes.y.end() - 1);

  Terms terms;
  Loader loader(terms);
  RunOptions& run = terms.options;
  run.alpha = loader.factor(alpha, {"--alpha", {Shape{1}}, "one value"});
  run.w_scale = loader.factor(w_scale.value_or(1.0F), {"--w-scale", rows, kByRow});
  run.x_scale = loader.factor(x_scale, {"--x-scale", {tokens}, "a value for each token, or one for all"});
  run.beta = loader.factor(beta.value_or(0.0F), {"--beta", rows, kByRow});
  run.out_scale = loader.factor(out_scale, {"--out-scale", {Shape{1}}, "one value"});
  if (c && !beta) refuse("--c has no effect without --beta. Give --beta 1 to add C as it is.");
  if (!run.beta.is(0)) {
    if (!c) refuse("--beta scales C, and there is none. Give --c, or drop --beta.");
    const std::string_view meaning =
        shapes.transposed_c ? "Y's shape, once --transpose y has turned both" : "Y's shape";
    run.c = loader.tensor(*c, {"--c", {shapes.y}, meaning, kOutputTypes}, shapes.transposed_c);
  }
  if (bias) run.bias = loader.tensor(*bias, {"--bias", rows, "a value for each row of W", kBiasTypes});
  run.activation = activation;
  run.gated = gated;
  run.clamp = clamp;
  return terms;
}

}  // namespace sievemm::cli
