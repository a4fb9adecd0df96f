// The two kinds of thing that the benchmark times. Each holds the cold copies of one weight, for all token counts.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "bench/bench.hpp"

namespace sievemm::bench {

/// An entrant made ready for one token count.
struct Entry {
  Row row;
  /// The first gives the row's `us`, and a second its `us_serial`. None if it can't run.
  std::vector<Contender> contenders = {};
  /// Made only when it is needed, as it is several times the size of Y.
  std::function<Reference()> reference = {};
};

/// Refuses layers of one shape that need over half of the device's memory. The other half is the peer's.
void require_room(std::span<const Layer> layers, const Sweep& sweep);

/// sievemm on one layer.
class OwnEntrant {
 public:
  OwnEntrant(const Layer& layer, const Sweep& sweep, bool control);

  /// A uniform mask's nominal sparsity, or the share of zeros that a source has.
  double sparsity() const { return row_.sparsity; }
  Entry enter(std::int64_t tokens) const;

 private:
  Contender contender(const Tensor& x, bool overlap_launches) const;
  PlanOptions plan_options(std::int64_t tokens, bool overlap_launches) const;

  const Sweep* sweep_;
  Matrix matrix_;
  std::vector<Weight> copies_;
  Row row_;
};

/// A peer on unpruned random weights of one shape.
class PeerEntrant {
 public:
  PeerEntrant(const Peer& peer, const Layer& layer, const Sweep& sweep);

  /// Uses the timer to choose among the peer's methods.
  Entry enter(std::int64_t tokens, Timer& timer);

 private:
  void make_copies();
  void prepare(Entry& entry, Timer& timer);

  const Peer* peer_;
  const Sweep* sweep_;
  std::vector<Tensor> copies_;
  Row row_;
};

}  // namespace sievemm::bench
