#include "io/checkpoint/scales.hpp"

#include <algorithm>

#include "core/context.hpp"
#include "core/element.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "sievemm/statistics.hpp"

namespace sievemm::io {
namespace {

constexpr const char* kScale = "_scale";
constexpr const char* kInputScale = ".input_scale";

std::string_view last_part(std::string_view tensor_name) { return tensor_name.substr(tensor_name.rfind('.') + 1); }

std::int64_t nonzeros_in(const StoredTensor& tensor) {
  const auto* matrix = std::get_if<Matrix>(&tensor);
  return (matrix != nullptr ? statistics(*matrix) : tensor_statistics(std::get<ConstTensor>(tensor))).nonzeros;
}

void require_plain(const Contents& contents, const std::string& tensor_name) {
  const auto& read = contents.tensors.at(tensor_name);
  const std::string_view part = last_part(tensor_name);
  about(fmt::format("tensor '{}'", tensor_name), [&] {
    if (part == "weight_packed" || part == "qweight") {
      refuse("A {} holds several narrow values in each element, and sievemm does not read it. {}", part,
             kQuantizationRemedy);
    }
    if (part == "weight_zero_point" || part == "input_zero_point") {
      if (nonzeros_in(read()) > 0) refuse("sievemm needs zero points of 0. {}", kQuantizationRemedy);
    } else if (part == "weight_scale") {
      if (const Shape shape = shape_of(read()); shape.size() > 2 || (shape.size() == 2 && shape[1] != 1)) {
        refuse("It is {}, so it holds group or block scales. {}", to_string(shape), kQuantizationRemedy);
      }
    } else if (part == "input_scale") {
      if (const Shape shape = shape_of(read()); element_count(shape) != 1) {
        refuse("It is {}, and a stored input scale must be one number. {}", to_string(shape), kQuantizationRemedy);
      }
    }
  });
}

/// Those of the key-value cache leave a layer's product as it is.
bool is_known(std::string_view part) {
  return is_one_of(part, {"weight_scale", "weight_zero_point", "input_scale", "input_zero_point", "output_scale",
                          "output_zero_point", "k_scale", "v_scale", "kv_scale"});
}

[[noreturn]] void refuse_scale(const std::string& tensor_name) {
  refuse("Its values depend on '{}', which sievemm does not apply. {}", tensor_name, kQuantizationRemedy);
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

}  // namespace

bool is_scale(std::string_view tensor_name) {
  const std::string part = lower_case(last_part(tensor_name));
  return part.ends_with("zero_point") || part.ends_with("g_idx") ||
         std::ranges::any_of(split(part, '_'), [](std::string_view word) {
           return is_one_of(word, {"scale", "scales", "zeros", "qzeros", "zp", "absmax", "amax", "scb"});
         });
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
  const auto& [contents, quantization, weight_name, is_transposed] = layer;
  const std::vector<std::string> beside = scales_beside(contents, weight_name);
  const auto found = contents.tensors.find(weight_name);
  if (found == contents.tensors.end() || is_scale(weight_name)) return {};
  if (beside.empty() && (quantization.entry().empty() || !weight_name.ends_with(kWeight))) return {};
  const StoredTensor weight = found->second();
  const std::string stem = layer_of(weight_name);
  for (const std::string& tensor_name : beside) {
    if (tensor_name.ends_with("pre_quant_scale")) refuse_scale(tensor_name);
  }
  // A model that is calibrated but not yet rounded has scales too, beside weights that they do not apply to.
  if (element_format(dtype_of(weight)).is_float() && bit_width(dtype_of(weight)) > 8) return {};

  const Scheme scheme = quantization.scheme_of({stem});
  const std::string scale_name = weight_name + kScale;
  for (const std::string& tensor_name : beside) {
    if (tensor_name != scale_name && !is_known(last_part(tensor_name))) refuse_scale(tensor_name);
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
  if (scheme.has_zero_points && !contents.tensors.contains(weight_name + "_zero_point")) {
    refuse("It is not symmetric, but '{}_zero_point' is missing. {}", weight_name, kQuantizationRemedy);
  }
  LayerScales scales = {.weight = as_vector(contents, scale_name), .input = {}};
  if (shape_of(weight).size() != 2) refuse_scale(scale_name);
  require_fitting_scale(shape_of(weight), is_transposed, scales.weight.size());
  if (contents.tensors.contains(stem + kInputScale)) {
    scales.input = as_vector(contents, stem + kInputScale);
  }
  return scales;
}

InputRounding read_input_rounding(const StoredLayer& layer, const std::string& name_in_model) {
  const std::string stem = layer_of(layer.weight_name);
  const std::vector<std::string> names = {name_in_model.empty() ? stem : name_in_model, stem};
  const std::optional<LayerScales> scales = read_scales(layer);
  if (!scales) {
    if (!layer.quantization.rounds_only_inputs(names)) return InputRounding::none;
    refuse("Its input_activations are quantised and its weights are not, which sievemm does not run. {}",
           kQuantizationRemedy);
  }
  const Scheme scheme = layer.quantization.scheme_of(names);
  if (!scheme.why_not_run.empty()) refuse("{} {}", scheme.why_not_run, kQuantizationRemedy);
  const InputRounding rounding = scheme.rounding.value_or(scales->input ? InputRounding::fixed : InputRounding::none);
  if (rounding == InputRounding::fixed && !scales->input) {
    refuse("Its input_activations have a static scale, but '{}{}' is missing. Check that no shard is.", stem,
           kInputScale);
  }
  const DType codes = dtype_of(layer.contents.tensors.at(layer.weight_name)());
  if ((scheme.input_type.value_or(codes) == DType::s8) != (codes == DType::s8)) {
    refuse("It is {} and its input_activations are {}, but sievemm rounds an input to the type of the weights. {}",
           name(codes), name(*scheme.input_type), kQuantizationRemedy);
  }
  return rounding;
}

}  // namespace sievemm::io
