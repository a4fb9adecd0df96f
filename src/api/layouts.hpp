// Layout::automatic: surveys the matrices where they are, and asks the device's rule.
#pragma once

#include <span>

#include "cuda/plan/layout_cost.hpp"
#include "sievemm/layouts.hpp"

namespace sievemm {

struct LayoutChoice {
  LayoutEstimate estimate;
  plan::LayoutProblem problem;  ///< what it was made from
};

/// For matrices and a query that why_unfit() allows.
LayoutChoice choose_layouts(std::span<const Matrix> matrices, const LayoutQuery& query);

/// The GPU that a query is for, unless it names the CPU. Throws InputError for an architecture without a typical one.
plan::Gpu gpu_for(const LayoutQuery& query);

}  // namespace sievemm
