// What the benchmark needs from another library. The peers themselves are in peers/, outside sievemm.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "sievemm/device.hpp"
#include "sievemm/dtype.hpp"

namespace sievemm::bench {

struct Types {
  DType operands = DType::f16;
  DType output = DType::f16;
};

/// Y[n,m] = X[n,k] · W[m,k]ᵀ, all dense, row-major and on the peer's device.
struct DenseProblem {
  std::int64_t m = 0;
  std::int64_t k = 0;
  std::int64_t n = 0;
  Types types;
};

/// One way in which a peer can run a problem. On a GPU, `run` only queues work.
struct Method {
  std::string kernel;
  std::function<void(const void* w, const void* x, void* y, Stream stream)> run;
};

class Peer {
 public:
  virtual ~Peer() = default;

  /// The `provider` of its rows.
  virtual std::string name() const = 0;
  /// The types that it runs a case in, if it lacks those that were asked for.
  virtual Types types_for(Types wanted) const { return wanted; }
  /// At least one; the fastest whose result is right stands for the peer. They must not outlive it. Throws Error to say
  /// why it can't run the problem.
  virtual std::vector<Method> methods(const DenseProblem& problem) const = 0;
};

}  // namespace sievemm::bench
