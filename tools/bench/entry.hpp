// A row on its way to a time: what is launched for it, and how the result is judged.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "bench/bench.hpp"

namespace sievemm::bench {

struct Judgement {
  Verification verification;
  Precision precision = Precision::standard;  ///< whose bound that is
  std::optional<std::int64_t> cutlass_failures = {};
};

struct Entry {
  Row row;
  /// The first gives the row's `us`, and a second its `us_serial`. None if it can't run.
  std::vector<Contender> contenders = {};
  /// Judges what all the contenders last wrote.
  std::function<Judgement()> judge = {};
};

/// The judgement that stands for two results: the worse verdict, the larger error and the looser bound.
Judgement worse(const Judgement& one, const Judgement& other);

/// The entries' launches in a row, as one. A single entry stays as it is.
Entry chain(std::vector<Entry> parts);

/// Times the entries in turns, verifies what the timed launches wrote, and only then gives each row its times.
void race(std::span<Entry> entries, Timer& timer, int turns);

/// The same, but an entry whose launches or judgement fail is left with the reason, and the others go on.
void race_or_drop(std::span<Entry> entries, Timer& timer, int turns);

/// Runs `work`. If that fails, the entry can't run, and its row says why. Returns whether it succeeded.
bool attempt(Entry& entry, const std::function<void()>& work);

}  // namespace sievemm::bench
