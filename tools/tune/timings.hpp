// The times that the planner's rates are fitted to, and their file: one JSON object a line.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/timing/timer.hpp"
#include "cuda/plan/layout_cost.hpp"

namespace sievemm::tune {

/// One product in one layout.
struct Timed {
  Layout layout;
  plan::LayoutProblem problem;
  std::int64_t tokens;
  std::map<std::string, double> us = {};  ///< of each way that was timed, by its name
};

/// Times and verifies the layout's ways on the layers of language models, with its typical masks. Throws SystemError
/// if one gives a wrong result, and InputError unless the GPU is a Hopper.
void time_layout(Layout layout, Device device, bench::Timer& timer, const std::function<void(const Timed&)>& report);

std::string timings_text(std::span<const Timed> timings);

/// Throws InputError, which names the line.
std::vector<Timed> parse_timings(std::string_view text);

}  // namespace sievemm::tune
