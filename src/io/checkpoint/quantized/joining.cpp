#include "io/checkpoint/quantized/joining.hpp"

#include <set>

#include "core/element.hpp"
#include "core/text.hpp"
#include "io/checkpoint/layers.hpp"
#include "io/checkpoint/quantized/layer_parts.hpp"
#include "io/checkpoint/scales.hpp"

namespace sievemm::io {
namespace {

/// What the names of each layer's parts start with. Any of several gives it away, so that a missing one is reported.
std::set<std::string> find_prefixes(const Contents& contents) {
  std::set<std::string> prefixes;
  for (const auto& [tensor_name, read] : contents.tensors) {
    const std::string prefix = tensor_name.substr(0, tensor_name.rfind('.') + 1);
    const std::string_view part = std::string_view(tensor_name).substr(prefix.size());
    const bool is_scale_of_weight =
        is_one_of(part, {"weight_scale", "weight_scale_inv"}) && contents.tensors.contains(prefix + "weight");
    if (is_scale_of_weight || is_one_of(part, {"qweight", "qzeros", "weight_packed", "weight_shape", "scale_packed"})) {
      prefixes.insert(prefix);
    } else if (part.ends_with("_proj_blocks") || part.ends_with("_proj_scales")) {
      prefixes.insert(tensor_name.substr(0, tensor_name.rfind('_') + 1));
    }
  }
  prefixes.erase("");
  return prefixes;
}

/// Whether scales.hpp explains it.
bool has_plain_scale(const Contents& contents, const LayerParts& layer) {
  if (layer.scheme.group != Group::row() && layer.scheme.group != Group::matrix()) return false;
  const auto zero_points = contents.tensors.find(layer.prefix + "weight_zero_point");
  return zero_points == contents.tensors.end() || nonzeros_in(zero_points->second()) == 0;
}

std::optional<LayerReader> reader_for(const Contents& contents, const LayerParts& layer) {
  const Storage storage = layer.scheme.storage;
  if ((storage == Storage::gpt_oss) != layer.prefix.ends_with('_')) return std::nullopt;
  const auto has = [&](const char* part) { return contents.tensors.contains(layer.prefix + part); };
  const bool is_unpacked = has("weight") && !has("weight_packed");
  switch (storage) {
    case Storage::unknown: return std::nullopt;
    case Storage::integers:
    case Storage::marlin_24:
      if (!is_unpacked) return storage == Storage::integers ? packed_integer_reader() : marlin_24_reader();
      [[fallthrough]];
    case Storage::floats: return has_plain_scale(contents, layer) ? std::nullopt : std::optional(element_reader());
    case Storage::nvfp4: return nvfp4_reader();
    case Storage::mxfp4: return mxfp4_reader();
    case Storage::gptq: return gptq_reader();
    case Storage::awq: return awq_reader();
    case Storage::fp8: return fp8_reader();
    case Storage::modelopt_nvfp4: return modelopt_nvfp4_reader();
    case Storage::gpt_oss: return gpt_oss_reader();
  }
  return std::nullopt;
}

/// A layer whose parts have been taken out of the contents.
class JoinedLayer {
 public:
  JoinedLayer(Contents& contents, const Config& config, LayerParts layer, LayerReader reader,
              const std::string& weight_name)
      : layer_(std::move(layer)), reader_(std::move(reader)), model_dtype_(config.dtype) {
    for (const char* part : reader_.parts) {
      if (auto taken = contents.tensors.extract(layer_.prefix + part)) layer_.parts.emplace(part, taken.mapped());
    }
    if (const auto whole = contents.tensors.extract(weight_name)) stray_weight_ = whole.mapped();
    for (const std::string& beside : scales_beside(contents, weight_name)) {
      if (!leaves_weights_alone(beside)) unknown_scale_ = beside;
    }
    const bool is_by_output = layer_.scheme.storage == Storage::gptq || layer_.scheme.storage == Storage::awq;
    is_transposed_ = is_transposed(config, weight_name) && !is_by_output;
  }

  auto stored() const {
    decltype(QuantizedLayer::stored) tensors;
    for (const char* part : reader_.parts) {
      if (layer_.has(part)) tensors.emplace_back(layer_.prefix + part, layer_.parts.at(part));
    }
    return tensors;
  }

  Shape shape() const {
    if (stray_weight_ || layer_.has("weight")) require_codes(stray_weight_ ? stray_weight_ : layer_.parts.at("weight"));
    if (stray_weight_) refuse("It is stored both whole and as '{}{}'. Save only one.", layer_.prefix, reader_.parts[0]);
    if (!unknown_scale_.empty()) refuse_scale(unknown_scale_);
    if (is_transposed_) {
      refuse("It is a Conv1D, whose groups would run along its outputs. {}", kQuantizationRemedy);
    }
    return reader_.shape(layer_);
  }

  Matrix matrix() const {
    const Shape sizes = shape();
    QuantizedForm form = reader_.form(layer_, sizes);
    form.dtype = model_dtype_.value_or(form.scales.dtype == DType::f16 ? DType::f16 : DType::bf16);
    return {element_count(sizes) / sizes.back(), sizes.back(), std::move(form)};
  }

 private:
  static void require_codes(const std::function<StoredTensor()>& weight) {
    const DType dtype = dtype_of(weight());
    if (!element_format(dtype).is_float() || bit_width(dtype) <= 8) return;
    refuse(
        "It is {} beside group scales, block scales or zero points, so it is calibrated but not compressed. Compress "
        "it with the tool that calibrated it.",
        name(dtype));
  }

  LayerParts layer_;
  LayerReader reader_;
  std::optional<DType> model_dtype_;
  std::function<StoredTensor()> stray_weight_;
  std::string unknown_scale_;
  bool is_transposed_ = false;
};

}  // namespace

QuantizedLayers join_quantized_layers(Contents& contents, const Config& config, const Quantization& quantization) {
  QuantizedLayers layers;
  for (const std::string& prefix : find_prefixes(contents)) {
    const std::string stem = prefix.substr(0, prefix.size() - 1);
    LayerParts parts = {prefix, quantization.weights_of({stem})};
    std::optional<LayerReader> reader = reader_for(contents, parts);
    if (!reader) continue;
    const std::string weight_name = prefix.ends_with('.') ? prefix + "weight" : stem;
    const Storage storage = parts.scheme.storage;
    const auto layer =
        std::make_shared<JoinedLayer>(contents, config, std::move(parts), std::move(*reader), weight_name);
    contents.tensors[weight_name] = [layer] { return StoredTensor(layer->matrix()); };
    layers[weight_name] = {[layer] { return layer->shape(); }, storage, layer->stored()};
  }
  return layers;
}

}  // namespace sievemm::io
