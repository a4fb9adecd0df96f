// Turns the benchmark's flags into cases and token counts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/bench.hpp"

namespace sievemm::bench {

struct Source {
  std::string name;
  Matrix matrix;
  bool only_mask = false;  ///< as in Layer
};

/// Each field but the last is the flag of that name, and empty if it was not given.
struct Selection {
  std::string suite = {};
  std::string weights = {};
  std::vector<std::int64_t> m = {};
  std::vector<std::int64_t> k = {};
  std::vector<std::int64_t> n = {};
  std::vector<double> sparsity = {};
  bool with_uniform = false;
  std::optional<Pattern> pattern = {};
  double strays = 0;
  std::int64_t experts = 0;
  std::int64_t top = 0;
  Layout layout = Layout::automatic;
  std::vector<Source> sources = {};  ///< the matrices that were chosen from the file `weights`
};

/// The masks of suite dlmc, in and below a folder.
std::vector<std::string> mask_files(const std::string& folder);
/// Each is a sweep of its own: the products of suite experts, or else just this one.
std::vector<Selection> parts_of(const Selection& selection);
/// Of one part.
Terms select_terms(const Selection& selection);
/// Reads every mask, so that bad input is refused before anything is timed. Cases of one shape are neighbours.
std::vector<Case> select_cases(const Selection& selection);
/// Whether it asks for run_preparation() instead of run().
bool selects_preparation(const Selection& selection);
/// Where none is named: 2:4 for suite prepare, and dense for suite dense unless a flag asks for zeros.
Layout select_layout(const Selection& selection);
/// As in Sweep::tokens.
std::vector<std::int64_t> select_tokens(const Selection& selection);

}  // namespace sievemm::bench
