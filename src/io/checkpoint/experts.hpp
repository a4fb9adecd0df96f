// Tensors that hold one layer of all the experts of a mixture.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "io/checkpoint/config.hpp"
#include "io/formats/safetensors.hpp"
#include "sievemm/checkpoint.hpp"

namespace sievemm::io {

/// A quantised stack is always stored [experts, out, in]. A model has it transposed, as gpt-oss does, unless the
/// metadata has this key and the stack's name.
inline constexpr std::string_view kUntransposedKeys = "sievemm_untransposed.";

/// Some models store [experts, out, in], and others [experts, in, out]. The shapes of a model's stacks tell, and only
/// square matrices leave it to a list.
bool are_transposed(const Config& config, const std::map<std::string, Shape>& stacks);

/// By the names that they are read under.
std::map<std::string, ExpertStack> find_stacks(const Config& config, const Safetensors& stored);

}  // namespace sievemm::io
