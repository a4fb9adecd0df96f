#include "io/checkpoint/layers.hpp"

#include <algorithm>

#include "core/element.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "io/contents.hpp"

namespace sievemm::io {
namespace {

bool is_embedding(std::string_view module) {
  return contains(module, "emb") || module.ends_with("_bias") || module.ends_with("_token") ||
         module.ends_with("_tokens") || is_one_of(module, {"wte", "wpe", "shared", "position_encoding", "codebook"});
}

bool is_head(std::string_view module) {
  return module.ends_with("head") || module.ends_with("classifier") || module.ends_with("predictions") ||
         module.starts_with("vocab_") || is_one_of(module, {"cls", "score", "qa_outputs"});
}

}  // namespace

bool is_router(const Config& config, std::string_view tensor_name) {
  const std::string path = lower_case(tensor_name);
  if (contains(path, "router")) return true;
  if (config.expert_counts.empty() || contains(path, "experts.")) return false;  // an expert may have a gate too
  return std::ranges::any_of(split(path, '.'), [](std::string_view module) {
    return is_one_of(module, {"gate", "gating", "gate_kernel", "shared_expert_gate"});
  });
}

bool is_linear(const Config& config, std::string_view tensor_name, DType dtype, const Shape& shape) {
  if (shape.size() != 2 || std::min(shape[0], shape[1]) < 2 || !tensor_name.ends_with(kWeight)) return false;
  if (!element_format(dtype).is_float() && dtype != DType::s8) return false;
  const std::string layer = lower_case(layer_of(tensor_name));
  std::vector<std::string_view> modules = split(layer, '.');
  const bool in_a_block =
      std::erase_if(modules, [](std::string_view module) { return parse_number<int>(module).has_value(); }) > 0;
  // Only there, since a small model's other layers may be as wide as its vocabulary.
  if (!in_a_block && config.vocabularies.contains(shape[0])) return false;
  if (modules.empty()) return true;
  if (is_embedding(modules.back()) || contains(modules.back(), "norm")) return false;
  return std::ranges::none_of(modules, is_head) && !is_router(config, tensor_name);
}

bool is_transposed(const Config& config, std::string_view tensor_name) {
  // Models that borrowed GPT-2's names, such as GPT-BigCode and GPT-Neo, use Linear.
  const auto has_conv1d = [](const std::string& type) {
    return is_one_of(type, {"gpt2", "openai-gpt", "imagegpt", "decision_transformer", "clvp", "clvp_decoder"});
  };
  if (std::ranges::none_of(config.model_types, has_conv1d)) return false;
  const std::string layer = layer_of(tensor_name);
  return tensor_name.ends_with(kWeight) &&
         is_one_of(std::string_view(layer).substr(layer.rfind('.') + 1), {"c_attn", "q_attn", "c_proj", "c_fc"});
}

}  // namespace sievemm::io
