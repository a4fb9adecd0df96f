#include "io/checkpoint/scales.hpp"

#include <algorithm>

#include "core/context.hpp"
#include "core/element.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "sievemm/statistics.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::io {
namespace {

constexpr const char* kScale = "_scale";

std::string_view last_part(std::string_view tensor_name) { return tensor_name.substr(tensor_name.rfind('.') + 1); }

void require_plain(const Contents& contents, const std::string& tensor_name) {
  constexpr std::string_view kUndescribed = "but the quantization_config does not say so of its layer";
  const auto& read = contents.tensors.at(tensor_name);
  const std::string_view part = last_part(tensor_name);
  about(fmt::format("tensor '{}'", tensor_name), [&] {
    if (part == "weight_packed" || part == "qweight") {
      refuse("It holds several codes in each element, {}. {}", kUndescribed, kQuantizationRemedy);
    }
    if (part == "weight_zero_point" && nonzeros_in(read()) > 0) {
      refuse("It holds zero points other than 0, {}. {}", kUndescribed, kQuantizationRemedy);
    }
    if (part != "weight_scale") return;
    if (const Shape shape = shape_of(read()); shape.size() > 2 || (shape.size() == 2 && shape[1] != 1)) {
      refuse("It is {}, so it holds group or block scales, {}. {}", to_string(shape), kUndescribed,
             kQuantizationRemedy);
    }
  });
}

ConstTensor as_vector(const Contents& contents, const std::string& tensor_name) {
  const ConstTensor stored = dense(contents.tensors.at(tensor_name)());
  if (!element_format(stored.dtype).is_float()) {
    refuse("'{}' is {}, and sievemm reads scales that are floats. {}", tensor_name, name(stored.dtype),
           kQuantizationRemedy);
  }
  const Tensor values = convert(stored, DType::f32);
  return ConstTensor({values.data, DType::f32, {values.size()}}, values.owner);
}

/// The type that a layer's input could be rounded to. Empty for weights whose scales differ along a row.
std::optional<DType> plain_code_type(const StoredLayer& layer) {
  const StoredTensor weight = layer.contents.tensors.at(layer.weight_name)();
  const auto* matrix = std::get_if<Matrix>(&weight);
  if (matrix == nullptr || !is_quantized(*matrix)) return dtype_of(weight);
  const auto& form = std::get<QuantizedForm>(matrix->form());
  return has_plain_scales(form) ? std::optional(form.values.dtype) : std::nullopt;
}

/// Empty if the layer has none.
std::string input_scale_name(const StoredLayer& layer) {
  for (const char* part : {".input_scale", ".activation_scale"}) {
    if (std::string found = layer_of(layer.weight_name) + part; layer.contents.tensors.contains(found)) return found;
  }
  return {};
}

}  // namespace

bool is_scale(std::string_view tensor_name) {
  const std::string part = lower_case(last_part(tensor_name));
  return part.ends_with("zero_point") || part.ends_with("g_idx") ||
         std::ranges::any_of(split(part, '_'), [](std::string_view word) {
           return is_one_of(word, {"scale", "scales", "zeros", "qzeros", "zp", "absmax", "amax", "scb"});
         });
}

std::int64_t nonzeros_in(const StoredTensor& tensor) {
  const auto* matrix = std::get_if<Matrix>(&tensor);
  return (matrix != nullptr ? statistics(*matrix) : tensor_statistics(std::get<ConstTensor>(tensor))).nonzeros;
}

bool is_cache_scale(std::string_view tensor_name) {
  return is_one_of(last_part(tensor_name), {"k_scale", "v_scale", "kv_scale", "k_zero_point", "v_zero_point"});
}

bool leaves_weights_alone(std::string_view tensor_name) {
  return is_cache_scale(tensor_name) ||
         is_one_of(last_part(tensor_name), {"input_scale", "input_zero_point", "input_global_scale", "activation_scale",
                                            "output_scale", "output_zero_point"});
}

void refuse_scale(const std::string& tensor_name) {
  refuse("Its values depend on '{}', which sievemm does not apply. {}", tensor_name, kQuantizationRemedy);
}

std::vector<std::string> scales_beside(const Contents& contents, const std::string& weight_name) {
  // A stack of experts has no layer of its own, and its scales carry its name.
  const std::string prefix = weight_name.ends_with(kWeight) ? layer_of(weight_name) + '.' : weight_name + '_';
  std::vector<std::string> names;
  for (auto entry = contents.tensors.lower_bound(prefix);
       entry != contents.tensors.end() && entry->first.starts_with(prefix); ++entry) {
    // Model Optimizer keeps some in submodules, such as input_quantizer.
    const std::string_view rest = std::string_view(entry->first).substr(prefix.size());
    if ((!contains(rest, ".") || contains(rest, "_quantizer.")) && is_scale(rest)) names.push_back(entry->first);
  }
  return names;
}

void require_plain_scales(const Contents& contents) {
  for (const auto& entry : contents.tensors) require_plain(contents, entry.first);
}

void require_fitting_scale(const Shape& weight, bool is_transposed, std::int64_t scales) {
  if (scales == 1 || (weight.size() == 2 && scales == weight[is_transposed ? 1 : 0])) return;
  refuse("It is {}, and its {} weight_scale values are neither one nor one a row, as with block scales. {}",
         to_string(weight), scales, kQuantizationRemedy);
}

std::optional<LayerScales> read_scales(const StoredLayer& layer) {
  const auto& [contents, quantization, weight_name, is_transposed, has_own_scales] = layer;
  if (has_own_scales) return {};
  const std::vector<std::string> beside = scales_beside(contents, weight_name);
  const auto found = contents.tensors.find(weight_name);
  if (found == contents.tensors.end() || is_scale(weight_name)) return {};
  if (beside.empty() && (quantization.entry().empty() || !weight_name.ends_with(kWeight))) return {};
  const StoredTensor weight = found->second();
  for (const std::string& tensor_name : beside) {
    if (tensor_name.ends_with("pre_quant_scale")) refuse_scale(tensor_name);
  }
  // A model that is calibrated but not yet rounded has scales too, beside weights that they do not apply to.
  if (element_format(dtype_of(weight)).is_float() && bit_width(dtype_of(weight)) > 8) return {};

  quantization.require_known();
  const std::string scale_name = weight_name + kScale;
  for (const std::string& tensor_name : beside) {
    const bool is_own = tensor_name == scale_name || last_part(tensor_name) == "weight_zero_point";
    if (!is_own && !leaves_weights_alone(tensor_name)) refuse_scale(tensor_name);
    require_plain(contents, tensor_name);
  }
  if (!contents.tensors.contains(scale_name)) {
    if (quantization.entry().empty()) return {};
    refuse("It is quantised to {}, but '{}' is missing. Check that no shard is.", name(dtype_of(weight)), scale_name);
  }
  if (bit_width(dtype_of(weight)) != 8 || dtype_of(weight) == DType::u8) {
    refuse("It is {} with a '{}', and sievemm reads s8 and fp8 values. {}", name(dtype_of(weight)), scale_name,
           kQuantizationRemedy);
  }
  const WeightScheme scheme = quantization.weights_of({layer_of(weight_name)});
  if (scheme.has_zero_points == true && !contents.tensors.contains(weight_name + "_zero_point")) {
    refuse("It is not symmetric, but '{}_zero_point' is missing. {}", weight_name, kQuantizationRemedy);
  }
  LayerScales scales = {.weight = as_vector(contents, scale_name), .input = read_input_scale(layer)};
  if (shape_of(weight).size() != 2) refuse_scale(scale_name);
  require_fitting_scale(shape_of(weight), is_transposed, scales.weight.size());
  return scales;
}

std::optional<ConstTensor> read_input_scale(const StoredLayer& layer) {
  const std::string tensor_name = input_scale_name(layer);
  if (tensor_name.empty()) return std::nullopt;
  const ConstTensor scale = as_vector(layer.contents, tensor_name);
  return scale.size() == 1 ? std::optional(scale) : std::nullopt;
}

InputRounding read_input_rounding(const StoredLayer& layer, const std::string& name_in_model) {
  const std::string stem = layer_of(layer.weight_name);
  const std::vector<std::string> names = {name_in_model.empty() ? stem : name_in_model, stem};
  if (!layer.has_own_scales && !read_scales(layer)) {
    return layer.quantization.rounds_only_inputs(names) ? InputRounding::skipped : InputRounding::none;
  }
  const InputScheme scheme = layer.quantization.inputs_of(names);
  if (!scheme.why_unknown.empty()) refuse("{} {}", scheme.why_unknown, kQuantizationRemedy);
  const bool has_scale = !input_scale_name(layer).empty();
  const InputRounding rounding = scheme.rounding.value_or(has_scale ? InputRounding::fixed : InputRounding::none);
  if (rounding == InputRounding::none || rounding == InputRounding::skipped) return rounding;

  const std::optional<DType> codes = plain_code_type(layer);
  if (!codes || (scheme.type.value_or(*codes) == DType::s8) != (codes == DType::s8)) return InputRounding::skipped;
  const auto zero_point = layer.contents.tensors.find(stem + ".input_zero_point");
  if (zero_point != layer.contents.tensors.end() && nonzeros_in(zero_point->second()) > 0)
    return InputRounding::skipped;
  if (rounding != InputRounding::fixed || read_input_scale(layer)) return rounding;
  if (has_scale)
    refuse("'{}' must be one number, as a static scale is. {}", input_scale_name(layer), kQuantizationRemedy);
  refuse("Its input_activations have a static scale, but '{}.input_scale' is missing. Check that no shard is.", stem);
}

Tensor times_scales(const ConstTensor& codes, const ConstTensor& scales, bool is_transposed, DType dtype) {
  const Tensor real = convert(codes, DType::f32);
  const std::int64_t columns = real.shape[1];
  const std::int64_t down = is_transposed || scales.size() == 1 ? 0 : 1;
  const std::int64_t across = is_transposed && scales.size() > 1 ? 1 : 0;
  for (std::int64_t row = 0; row < real.shape[0]; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      real.as<float>()[row * columns + column] *= scales.as<float>()[row * down + column * across];
    }
  }
  return convert(real, dtype);
}

}  // namespace sievemm::io
