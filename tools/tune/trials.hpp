// Which of a problem's candidates wins.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "bench/entry.hpp"

namespace sievemm::tune {

/// A challenger must take less than this share of the untuned choice's time, in two timings.
inline constexpr double kMargin = 0.99;

struct Outcome {
  std::optional<std::size_t> winner = {};  ///< empty if no candidate was verified
  std::optional<double> untuned_us = {};   ///< empty if the untuned choice was not verified
  std::optional<double> tuned_us = {};

  /// How many times as long the untuned choice takes.
  std::optional<double> ratio() const;
};

/// Times and verifies the entries in turns; the first is the untuned choice. The fastest of many timings is partly
/// luck, so a challenger then meets the untuned choice afresh, and those times count. Each row keeps its first time,
/// unless a result of it was not verified.
Outcome hold_trials(std::span<bench::Entry> entries, bench::Timer& timer, int turns);

}  // namespace sievemm::tune
