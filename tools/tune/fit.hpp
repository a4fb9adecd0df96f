// Fits a layout's rates to timings. docs/internals/planner.md has the method.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tune/timings.hpp"

namespace sievemm::tune {

/// How well some rates do. Each is a mean of logarithms, so 0.02 is about 2%.
struct Score {
  int products = 0;       ///< those with a timed way that the planner still has
  double regret = 0;      ///< the time of the planner's choice over that of the best way
  double way_error = 0;   ///< each way's estimate over its time, as a root mean square
  double auto_error = 0;  ///< likewise, the estimate that Layout::automatic goes by over the choice's time
};

/// On those of the timings that are in this layout.
Score score(Layout layout, std::span<const Timed> timings, const plan::TrialRates& rates);

/// Starts from the layout's own, and keeps each that the timings say nothing of. `others` are those fitted so far, on
/// which its costs may build.
std::vector<plan::Rate> fit_rates(Layout layout, std::span<const Timed> timings, plan::TrialRates others);

/// The text of a layout's rates.hpp with these numbers in it. Throws InputError if it lacks one of them.
std::string with_rates(std::string source, std::span<const plan::Rate> rates);

}  // namespace sievemm::tune
