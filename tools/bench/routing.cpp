#include "bench/routing.hpp"

#include <algorithm>
#include <numeric>
#include <random>

namespace sievemm::bench {

RandomRouting::RandomRouting(const Problem& problem) : problem_(problem), counts_(problem.terms.batch) {
  std::mt19937_64 random(problem.n);
  std::vector<std::size_t> experts(counts_.size());
  std::iota(experts.begin(), experts.end(), 0);
  for (std::int64_t token = 0; token < problem.n; ++token) {
    for (std::int64_t choice = 0; choice < problem.terms.top; ++choice) {
      std::swap(experts[choice], experts[choice + random() % (experts.size() - choice)]);
      ++counts_[experts[choice]];
    }
  }
}

std::vector<std::int32_t> RandomRouting::ends() const {
  std::vector<std::int32_t> ends(counts_.size());
  std::partial_sum(counts_.begin(), counts_.end(), ends.begin());
  return ends;
}

std::int64_t RandomRouting::used() const { return std::ssize(counts_) - std::ranges::count(counts_, 0); }

Problem RandomRouting::padded() const {
  return {problem_.m, problem_.k, std::ranges::max(counts_), problem_.types, {.batch = used()}};
}

}  // namespace sievemm::bench
