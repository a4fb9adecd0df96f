// Layout::automatic on a GPU: what a Weight could hold -> reject -> an estimate for each -> the fastest.
#pragma once

#include <cstdint>
#include <set>
#include <span>

#include "cuda/plan/layout_cost.hpp"
#include "sievemm/layouts.hpp"

namespace sievemm::plan {

/// The expected token counts, or the usual ones if there are none.
std::set<std::int64_t> counts_to_weigh(std::span<const std::int64_t> expected);

/// It logs why each other choice lost.
LayoutEstimate choose_layouts(const LayoutProblem& problem);

/// Which of the layouts that a Weight holds a Plan takes.
Layout fastest_layout(const LayoutProblem& problem, std::span<const Layout> held, std::int64_t tokens);

}  // namespace sievemm::plan
