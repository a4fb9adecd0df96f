#include "bench/timing/timer.hpp"

#include <cmath>
#include <span>

namespace sievemm::bench {
namespace {

double quantile(std::span<const double> sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], place - std::floor(place));
}

}  // namespace

Timing timing_of(std::vector<double> turns_us, std::int64_t launches) {
  constexpr std::size_t kMinForSpread = 3;
  std::ranges::sort(turns_us);
  Timing timing{quantile(turns_us, 0.5), {.samples = static_cast<int>(turns_us.size()), .launches = launches}};
  if (turns_us.size() >= kMinForSpread && timing.us > 0) {
    timing.sampling.spread = (quantile(turns_us, 0.75) - quantile(turns_us, 0.25)) / timing.us;
  }
  return timing;
}

}  // namespace sievemm::bench
