// Problem -> the candidates that the rules and the caller's options allow -> an estimate for each -> the fastest.
#pragma once

#include <string>
#include <vector>

#include "cuda/plan/problem.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::plan {

struct Estimate {
  Choice choice;
  double us = 0;
};

/// All that choose() weighs, each once.
std::vector<Choice> candidates(const Problem& problem, const PlanOptions& options);
std::vector<Estimate> estimates(const Problem& problem, const PlanOptions& options);

/// The candidates from the fastest by estimate, without those that only a row of equal layers would favour.
std::vector<Estimate> worth_timing(const Problem& problem);

bool names_shape(const PlanOptions& options);

/// For a problem with at least one token. Throws InputError, with the rule broken, if the options leave no candidate.
Choice choose(const Problem& problem, const PlanOptions& options);

/// Such as "bitmap 128x16x256, 2 stages, stream-K".
std::string describe(const Choice& choice);

/// The same, but no two candidates share it. For a WayEstimate.
std::string way_name(const Choice& choice);

}  // namespace sievemm::plan
