#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cuda/plan/problem.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::plan {

/// Whether the options ask for the sm80 kernel, or the sm90 ones can't serve.
bool takes_sm80_kernel(kernels::Operands operands, const PlanOptions& options, const Target& target);

/// The configs that agree with the options, whether they keep the rules or not. There is at least one.
std::vector<kernels::Config> configs_asked_for(kernels::Operands operands, const PlanOptions& options,
                                               const Target& target);

/// The first rule that a config of any kernel breaks, with its numbers; empty if it keeps them all.
std::string broken_rule(const kernels::Config& config, const Target& target);

/// Such as "128x16x256", or "128x64x32 in warps of 64x32x32 and instructions of 16x8x16".
std::string describe_shapes(const kernels::Config& config);

struct Screening {
  std::vector<kernels::Config> kept;  ///< those that agree with the options and keep every rule
  // If there is none: the config that comes nearest, and the rule that it breaks.
  kernels::Config refused = {};
  std::string rule = {};
};

Screening screen(kernels::Operands operands, const PlanOptions& options, const Target& target);

/// What to tell the caller when nothing is kept.
std::string refusal(const Screening& screening, const std::vector<PlanOptions>& nearest, const Target& target);

/// Screening::kept. If there is none, throws InputError with the refusal().
std::vector<kernels::Config> configs_for(kernels::Operands operands, const PlanOptions& options,
                                         const Target& target = {});

/// Of the narrowest block that holds all the tokens, or else of the widest.
int fitting_width(const std::vector<kernels::Config>& configs, std::int64_t tokens);

/// The ways in which this config can share out work; with `split_k`, the one that makes that many parts.
std::vector<Choice> choices_for(const kernels::Config& config, std::optional<int> split_k = {});

}  // namespace sievemm::plan
