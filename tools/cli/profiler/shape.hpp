#pragma once

#include <set>
#include <string>

#include "cli/placement.hpp"
#include "cli/profiler/choice.hpp"
#include "sievemm/tiles.hpp"

namespace sievemm::cli::profiler {

/// `plan` with the choice's --cta, --warps, --inst, --stages and --split_k_slices. To the profiler they are filters, so
/// a side that is left out is one that works. A pasted shape keeps as much as can run, with a remark on the rest.
PlanOptions with_shape(PlanOptions plan, const Choice& choice, Device device, const TileQuery& query,
                       std::set<std::string>& remarks);

}  // namespace sievemm::cli::profiler
