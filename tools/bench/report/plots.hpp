// The page's charts. Each function gives a run of figures, which is empty if the report has nothing to plot.
#pragma once

#include <string>

#include "bench/report/report.hpp"

namespace sievemm::bench {

/// For each peer and type: against sparsity, and against tokens.
std::string speedup_plots(const Report& report);
/// One for each type, with every provider's rows.
std::string roofline_plots(const Report& report);

}  // namespace sievemm::bench
