#include "cpu/routing.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/fail.hpp"
#include "cpu/elements.hpp"

namespace sievemm::cpu_backend {

void sort_tokens(const Routing& job, DType dtype) {
  std::vector<int> counts(job.experts);
  for (unsigned pair = 0; pair < job.pairs(); ++pair) {
    const unsigned expert = job.expert_of(pair);
    if (expert == Routing::kStray) {
      refuse("An id is {}, but each must be an integer from 0 to {}, or -1 for none.", job.id_of(pair),
             job.experts - 1);
    }
    if (expert != Routing::kNowhere) ++counts[expert];
  }
  // Each grows from its expert's start to its end.
  std::exclusive_scan(counts.begin(), counts.end(), job.ends, 0);
  for (unsigned pair = 0; pair < job.pairs(); ++pair) {
    const unsigned expert = job.expert_of(pair);
    job.places[pair] = expert == Routing::kNowhere ? expert : job.ends[expert]++;
    if (expert == Routing::kNowhere) continue;
    std::memcpy(static_cast<char*>(job.sorted) + byte_size(dtype, job.places[pair] * job.sorted_pitch),
                static_cast<const char*>(job.x) + byte_size(dtype, 1) * (pair / job.top) * job.x_pitch,
                byte_size(dtype, job.columns));
  }
}

void combine_results(const Routing& job, DType dtype) {
  std::vector<float> sums(job.columns);
  with_element_type(dtype, [&]<class Element>(Element) {
    for (unsigned token = 0; token < job.tokens; ++token) {
      std::ranges::fill(sums, 0.0F);
      for (unsigned pair = token * job.top; pair < (token + 1) * job.top; ++pair) {
        if (job.places[pair] == Routing::kNowhere) continue;
        const float share = job.shares_are_f32 ? static_cast<const float*>(job.shares)[pair]
                                               : widen(static_cast<const Element*>(job.shares)[pair]);
        const Element* result = static_cast<const Element*>(job.sorted) + job.places[pair] * job.sorted_pitch;
        for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += share * widen(result[i]);
      }
      std::ranges::transform(sums, static_cast<Element*>(job.y) + token * job.y_pitch,
                             [](float sum) { return narrow<Element>(sum); });
    }
  });
}

}  // namespace sievemm::cpu_backend
