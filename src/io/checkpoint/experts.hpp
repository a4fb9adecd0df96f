// Tensors that hold one layer of all the experts of a mixture.
#pragma once

#include <map>
#include <string>

#include "io/checkpoint/config.hpp"
#include "io/formats/safetensors.hpp"
#include "sievemm/checkpoint.hpp"

namespace sievemm::io {

/// Some models store [experts, out, in], and others [experts, in, out]. The shapes of a model's stacks tell, and only
/// square matrices leave it to a list.
bool are_transposed(const Config& config, const std::map<std::string, Shape>& stacks);

/// By the names that they are read under.
std::map<std::string, ExpertStack> find_stacks(const Config& config, const Safetensors& stored);

}  // namespace sievemm::io
