// Turns the benchmark's flags into layers and token counts.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bench/data.hpp"

namespace sievemm::bench {

/// Each field is the flag of that name, and empty if it was not given.
struct Selection {
  std::string suite = {};
  std::string weights = {};
  std::vector<std::int64_t> m = {};
  std::vector<std::int64_t> k = {};
  std::vector<std::int64_t> n = {};
  std::vector<double> sparsity = {};
  bool with_uniform = false;
};

/// Reads every file, so that bad input is refused before anything is timed. Layers of one shape are neighbours.
std::vector<Layer> select_layers(const Selection& selection);
std::vector<std::int64_t> select_tokens(const Selection& selection);

}  // namespace sievemm::bench
