#include "io/checkpoint/experts.hpp"

#include <algorithm>
#include <optional>

#include "core/text.hpp"
#include "io/checkpoint/layers.hpp"
#include "io/checkpoint/scales.hpp"
#include "io/formats/packed.hpp"

namespace sievemm::io {
namespace {

using Shapes = std::map<std::string, Shape>;

bool mentions(std::string_view tensor_name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(tensor_name, part); });
}

bool is_stack(const Config& config, const std::string& tensor_name, const Shape& shape) {
  if (shape.size() != 3 || std::min(shape[1], shape[2]) < 2 || is_scale(tensor_name)) return false;
  const std::string words = lower_case(tensor_name);
  if (mentions(words, {"conv", "embed", "norm", "bias"}) || is_router(config, tensor_name)) return false;
  return mentions(words, {"expert"}) ||
         (config.expert_counts.contains(shape[0]) && mentions(words, {"moe", "mlp", "feed_forward", "ffn"}));
}

/// Whether it leads back to the model's width.
bool is_down(const std::string& tensor_name) {
  const std::string layer = layer_of(tensor_name);
  return mentions(layer.substr(layer.rfind('.') + 1), {"down", "output", "w2", "fc2"});
}

/// "a.experts" for "a.experts.up" and "a.experts.up.weight".
std::string owner_of(const std::string& tensor_name) {
  const std::string layer = layer_of(tensor_name);
  return layer.substr(0, layer.rfind('.'));
}

/// Joined gate and up have twice as many outputs as down has inputs, which fits only one way round.
std::optional<bool> transposed_by_gating(const Shapes& stacks) {
  std::map<std::string, Shape> downs;
  for (const auto& [tensor_name, shape] : stacks) {
    if (is_down(tensor_name)) downs[owner_of(tensor_name)] = shape;
  }
  for (const auto& [tensor_name, up] : stacks) {
    const auto down = downs.find(owner_of(tensor_name));
    if (down == downs.end()) continue;
    if (up[1] == 2 * down->second[2] && up[2] == down->second[1]) return false;
    if (up[2] == 2 * down->second[1] && up[1] == down->second[2]) return true;
  }
  return std::nullopt;
}

std::optional<bool> transposed_by_width(const Config& config, const Shapes& stacks) {
  for (const auto& [tensor_name, shape] : stacks) {
    const bool first_is_width = config.hidden_sizes.contains(shape[1]);
    if (first_is_width != config.hidden_sizes.contains(shape[2])) return first_is_width != is_down(tensor_name);
  }
  return std::nullopt;
}

}  // namespace

bool are_transposed(const Config& config, const Shapes& stacks) {
  if (const std::optional<bool> known = transposed_by_gating(stacks)) return *known;
  return transposed_by_width(config, stacks).value_or(std::ranges::any_of(config.model_types, [](const auto& type) {
    return is_one_of(type, {"gpt_oss", "llama4_text", "aria_text", "ergo", "openai_privacy_filter"});
  }));
}

std::map<std::string, ExpertStack> find_stacks(const Config& config, const Safetensors& stored) {
  Shapes packed = packed_stacks(stored);
  std::erase_if(packed, [&](const auto& entry) { return !is_stack(config, entry.first, entry.second); });
  Shapes shapes = packed;
  std::map<std::string, ExpertStack> stacks;
  for (const auto& [stored_name, tensor] : stored.tensors) {
    const std::string tensor_name =
        stored_name.substr(0, stored_name.size() - (stored_name.ends_with("_orig") ? 5 : 0));
    if (bit_width(tensor.dtype) < 8) continue;
    if (is_stack(config, tensor_name, tensor.shape)) shapes[tensor_name] = tensor.shape;
    // DBRX lays its experts end to end in a matrix, each with the model's width along its rows.
    if (tensor.rank() == 2 && owner_of(tensor_name).ends_with(".experts.mlp") && !is_scale(tensor_name) &&
        !config.expert_counts.empty() && tensor.shape[0] % *config.expert_counts.rbegin() == 0) {
      stacks[tensor_name] = {*config.expert_counts.rbegin(), is_down(tensor_name)};
    }
  }
  const bool transposed = are_transposed(config, shapes);
  for (const auto& [tensor_name, shape] : shapes) {
    stacks[tensor_name] = {shape[0], transposed, packed.contains(tensor_name)};
  }
  return stacks;
}

}  // namespace sievemm::io
