// The cases of one shape, timed together: who is compared with whom, and the rows that come of it.
#pragma once

#include <span>

#include "bench/bench.hpp"

namespace sievemm::bench {

/// Makes the weights once, then times all that use them in turns, for one token count after another.
void run_shape(std::span<const Case> cases, const Sweep& sweep, Timer& timer, const RowSink& report,
               const StepSink& announce);

}  // namespace sievemm::bench
