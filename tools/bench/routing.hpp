// Where the tokens of a grouped product go.
#pragma once

#include <cstdint>
#include <vector>

#include "bench/problem.hpp"

namespace sievemm::bench {

/// Each token goes to `top` different experts, by chance, and the same way in every run.
class RandomRouting {
 public:
  explicit RandomRouting(const Problem& problem);

  std::vector<std::int32_t> ends() const;
  /// The experts that get a token.
  std::int64_t used() const;
  /// As a peer runs it: a batch of those, each with as many tokens as the busiest.
  Problem padded() const;

 private:
  Problem problem_;
  std::vector<std::int32_t> counts_;
};

}  // namespace sievemm::bench
