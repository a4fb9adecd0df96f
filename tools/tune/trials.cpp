#include "tune/trials.hpp"

#include <algorithm>
#include <limits>
#include <vector>

namespace sievemm::tune {
namespace {

using bench::Entry;

double time_of(const Entry& entry) { return entry.row.us.value_or(std::numeric_limits<double>::infinity()); }

bool beats(double challenger_us, std::optional<double> untuned_us) {
  return !untuned_us || challenger_us < kMargin * *untuned_us;
}

/// Fresh times. Empty if a result is not verified this time, and that entry is then out of the trials.
std::vector<double> rematch(const std::vector<Entry*>& finalists, bench::Timer& timer, int turns) {
  std::vector<Entry> fresh;
  fresh.reserve(finalists.size());
  for (const Entry* finalist : finalists) fresh.emplace_back(*finalist).row.us.reset();
  bench::race(fresh, timer, turns);
  std::vector<double> times;
  for (std::size_t i = 0; i < fresh.size(); ++i) {
    if (fresh[i].row.us) {
      times.push_back(*fresh[i].row.us);
    } else {
      finalists[i]->row = fresh[i].row;
    }
  }
  return times.size() == finalists.size() ? times : std::vector<double>();
}

}  // namespace

std::optional<double> Outcome::ratio() const {
  return untuned_us && tuned_us ? std::optional(*untuned_us / *tuned_us) : std::nullopt;
}

Outcome hold_trials(std::span<Entry> entries, bench::Timer& timer, int turns) {
  bench::race(entries, timer, turns);
  Entry& untuned = entries.front();
  while (true) {
    const auto fastest = std::ranges::min_element(entries, {}, time_of);
    if (!fastest->row.us) return {};
    if (!beats(*fastest->row.us, untuned.row.us)) return {0, untuned.row.us, untuned.row.us};

    std::vector<Entry*> finalists{&*fastest};
    if (untuned.row.us) finalists.push_back(&untuned);
    const std::vector<double> times = rematch(finalists, timer, turns);
    if (times.empty()) continue;
    const std::optional<double> untuned_us = untuned.row.us ? std::optional(times.back()) : std::nullopt;
    if (!beats(times.front(), untuned_us)) return {0, untuned_us, untuned_us};
    return {fastest - entries.begin(), untuned_us, times.front()};
  }
}

}  // namespace sievemm::tune
