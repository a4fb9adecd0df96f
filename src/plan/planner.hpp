// Problem -> the candidates that the rules and the caller's options allow -> an estimate for each -> the fastest.
#pragma once

#include <string>

#include "plan/problem.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::plan {

/// For a problem with at least one token. Throws InputError, with the rule broken, if the options leave no candidate.
Choice choose(const Problem& problem, const PlanOptions& options);

/// Such as "bitmap 128x16x256, 2 stages, stream-K".
std::string describe(const Choice& choice);

}  // namespace sievemm::plan
