#pragma once

#include <set>
#include <string>
#include <vector>

#include "cli/profiler/choice.hpp"
#include "cli/workloads/workload.hpp"

namespace sievemm::cli::profiler {

/// The workload's sweeps with the choice's weights, types, orders and shape. Throws InputError for what sievemm lacks,
/// unless it is a detail of a pasted kernel: that only adds a remark.
std::vector<bench::Sweep> sweeps_of(const Choice& choice, Workload workload, Placement placement, const Report& report,
                                    std::set<std::string>& remarks);

}  // namespace sievemm::cli::profiler
