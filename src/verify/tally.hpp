// Sums up the findings on many outputs, on the host and on the GPU alike.
#pragma once

#include "verify/rule.hpp"

namespace sievemm::verifier {

/// The outputs that are searched for an error which they share.
constexpr Index kMaxSampled = 2048;

inline Index sample_size(Index outputs) { return outputs < kMaxSampled ? outputs : kMaxSampled; }

/// One output from each of equal stretches of Y, at a place that no tile's period can follow.
inline Index sampled_output(Index number, Index outputs) {
  const Index first = number * outputs / sample_size(outputs);
  const Index length = (number + 1) * outputs / sample_size(outputs) - first;
  return first + static_cast<Index>(static_cast<unsigned long long>(number) * 0x9e3779b97f4a7c15ULL >> 24) % length;
}

inline Facts sampled_facts(const Rule& rule, const Rows& y, Index number, Index outputs) {
  const Index index = sampled_output(number, outputs);
  return rule.facts(y, index / rule.operation.outputs(), index % rule.operation.outputs());
}

/// `Tally{}` is the empty one. Merging gives the same result in any order.
struct Tally {
  Index elements;
  Index exact;  ///< of them, those under the exact test
  Index suspect;
  Index wrong;
  Index standing_out;
  double max_error;
  Index worst_index;  ///< in row-major order
  Finding worst;

  void merge(const Tally& other) {
    if (other.elements == 0) return;
    if (elements == 0 || other.is_worse_than(*this)) {
      worst_index = other.worst_index;
      worst = other.worst;
    }
    elements += other.elements;
    exact += other.exact;
    suspect += other.suspect;
    wrong += other.wrong;
    standing_out += other.standing_out;
    max_error = fmax(max_error, other.max_error);
  }

  /// Judges output number `index` in row-major order.
  void add(const Rule& rule, const Rows& y, Index index) {
    const Finding found =
        Output(rule.facts(y, index / rule.operation.outputs(), index % rule.operation.outputs())).judge();
    merge({1, found.exact ? 1 : 0, found.suspect() ? 1 : 0, found.wrong() ? 1 : 0, found.stands_out ? 1 : 0,
           found.error(), index, found});
  }

 private:
  /// The exact test has no bound to measure by, so there the error itself counts.
  double distance() const {
    return !worst.exact && worst.allowed.worst > 0 ? worst.error() / worst.allowed.worst : worst.error();
  }

  bool is_worse_than(const Tally& other) const {
    if (worst.outcome != other.worst.outcome) return worst.outcome > other.worst.outcome;
    if (distance() != other.distance()) return distance() > other.distance();
    return worst_index < other.worst_index;
  }
};

}  // namespace sievemm::verifier
