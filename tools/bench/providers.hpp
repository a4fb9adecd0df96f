// The two kinds of thing whose products are timed. Each holds one weight and its cold copies, for all token counts.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "bench/entry.hpp"
#include "bench/operands.hpp"

namespace sievemm::bench {

/// Refuses cases of one shape that need over half of the device's memory. The other half is the peers'.
void require_room(std::span<const Case> cases, const Sweep& sweep);
/// Throws SystemError if a peer's half can't hold the problem.
void require_room_for_peer(const Problem& problem, Device device);

/// A layer's weights for sievemm, once for each matrix of the sweep's batch.
struct OwnWeights {
  OwnWeights(const Layer& layer, const Sweep& sweep);

  std::vector<Matrix> matrices;
  /// The same. If they are quantised, their real values on the sweep's device, which each reference would otherwise
  /// work out again.
  std::vector<Matrix> real;
  bool is_structured = false;  ///< they have Types::pattern()

  Shortcuts shortcuts() const { return {.rounded_weights = is_quantized(matrices.front())}; }
};

VerifyOptions verify_options(const Problem& problem, const Sweep& sweep);

Reference reference_of(std::span<const Matrix> w, const Inputs& inputs, const Problem& problem, const Sweep& sweep,
                       const Shortcuts& shortcuts = {});

/// The elements of `y` that fail the sweep's rule, if it has one.
std::optional<std::int64_t> cutlass_failures(std::span<const Matrix> w, const Inputs& inputs, const Tensor& y,
                                             const Problem& problem, const Sweep& sweep);

/// sievemm on one layer.
class OwnProvider {
 public:
  OwnProvider(const Layer& layer, const Sweep& sweep, bool control);

  /// A uniform mask's nominal sparsity, or the share of zeros that a source has.
  double sparsity() const { return row_.sparsity; }
  /// Whether the weights have Types::pattern().
  bool is_structured() const { return weights_.is_structured; }
  Entry enter(std::int64_t tokens) const;

 private:
  Contender contender(const Problem& problem, const Inputs& inputs, bool overlap_launches) const;
  Entry enter_grouped(std::int64_t tokens) const;
  PlanOptions plan_options(std::int64_t tokens, bool overlap_launches) const;

  const Sweep* sweep_;
  OwnWeights weights_;
  std::vector<Weight> copies_;
  Row row_;
};

/// A peer on one layer, with the weights that it takes.
class PeerProvider {
 public:
  /// A peer that takes a pattern sits out unless `has_pattern`.
  PeerProvider(const Peer& peer, Layer layer, const Sweep& sweep, bool has_pattern);

  /// Uses the timer to choose among the peer's methods.
  Entry enter(std::int64_t tokens, Timer& timer);

 private:
  void make_matrix(const Problem& problem);
  std::vector<Method> cold_copies(const Method& method);
  Contender contender(const Method& method, const Problem& problem, const Inputs& inputs);
  void prepare(Entry& entry, const Problem& problem, Timer& timer);

  const Peer* peer_;
  const Sweep* sweep_;
  Layer layer_;
  bool sits_out_;
  std::vector<Matrix> matrices_;
  std::vector<Tensor> held_;  ///< the matrix as the peer is given it, and then its copies
};

}  // namespace sievemm::bench
