// What the benchmark needs from another library. The peers themselves are in tools/peers.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bench/problem.hpp"

namespace sievemm::bench {

/// One way in which a peer can run a problem.
struct Method {
  /// `w` is a copy of `weights`. On a GPU it only queues work.
  using Run = std::function<void(const void* w, const void* x, void* y, Stream stream)>;

  std::string kernel;
  Tensor weights;  ///< W as `run` reads it: the matrix itself, or the peer's compressed form
  Run run;
  /// Set where `run` is tied to `weights`, and can't be given a copy. It makes an equal method with weights of its own.
  std::function<Method()> twin = {};
  /// Set where each copy of `weights` needs a `run` of its own.
  std::function<Run(const Tensor& copy)> prepare = {};
  /// Set where it differs from the problem that was asked for, in Y's type or the orders of X and Y. The peer does not
  /// pay for that.
  std::optional<Problem> problem = {};
};

/// The weights that a peer multiplies.
enum class Takes : std::uint8_t {
  unpruned,   ///< random ones of the case's shape
  pattern,    ///< random ones with Types::pattern()
  same_mask,  ///< the case's own, as its time depends on where the zeros are
};

class Peer {
 public:
  virtual ~Peer() = default;

  /// The `provider` of its rows.
  virtual std::string name() const = 0;
  virtual Takes takes() const { return Takes::unpruned; }
  /// With Takes::same_mask, the `w` that methods() gets: the matrix in the peer's own form, in one block of memory.
  virtual Tensor hold(const Matrix& /*w*/) const { return {}; }
  /// Whether it may leave fp8 sums in the tensor cores without being asked to.
  virtual bool may_accumulate_fast() const { return false; }
  /// What it runs for a case: other types or orders if it lacks those, and sizes rounded up to the ones that it takes.
  /// Only n may depend on n.
  virtual Problem nearest(const Problem& wanted) const = 0;
  /// At least one; the fastest whose result is right stands for the peer. They must not outlive it. It may try kernels
  /// on `w` and `x`. They all read this `c`, unless beta is 0. Throws Error to say why it can't run the problem.
  virtual std::vector<Method> methods(const Problem& problem, const Tensor& w, const Tensor& x,
                                      const Tensor& c) const = 0;
};

}  // namespace sievemm::bench
