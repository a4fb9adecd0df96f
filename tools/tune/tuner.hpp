#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "bench/bench.hpp"
#include "cuda/launch/tuning_records.hpp"
#include "tune/trials.hpp"

namespace sievemm::tune {

struct Candidate {
  plan::Choice choice;
  double estimate_us = 0;
  std::optional<Verification> verification = {};  ///< empty if it was skipped
  std::optional<double> us = {};                  ///< only if it was verified

  bool has_failed() const { return verification && !verification->ok(); }
};

/// One layer at one token count.
struct Result {
  bench::Row row;                     ///< says which
  std::vector<Candidate> candidates;  ///< by their estimates, so the first is the untuned choice
  Outcome outcome = {};

  const Candidate* winner() const { return outcome.winner ? &candidates[*outcome.winner] : nullptr; }
};

/// Those of plan::worth_timing().
std::vector<Candidate> ranked_candidates(const plan::Problem& problem);

/// These counts and those that matmul() rounds them up to, each once and in order.
std::vector<std::int64_t> with_rounded(const std::vector<std::int64_t>& tokens);

struct Settings {
  gpu::TuningRecords records;
  bool times_hopeless = false;
};

/// Tunes each layer of a sweep on its GPU. Each winner is saved and handed over as soon as it is known.
void run(const bench::Sweep& sweep, const Settings& settings, bench::Timer& timer,
         const std::function<void(const Result&)>& report);

}  // namespace sievemm::tune
