// The page's charts. Each function gives none if the report has nothing to plot.
#pragma once

#include "bench/report/chart.hpp"
#include "bench/report/report.hpp"

namespace sievemm::bench {

/// For each peer and type: against sparsity, and against tokens.
std::vector<Chart> speedup_plots(const Report& report);
/// One for each type, with every provider's rows.
std::vector<Chart> roofline_plots(const Report& report);

}  // namespace sievemm::bench
