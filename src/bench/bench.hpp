#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bench/data.hpp"
#include "bench/peer.hpp"
#include "bench/timer.hpp"
#include "sievemm/matmul.hpp"
#include "sievemm/verify.hpp"

namespace sievemm::bench {

/// Every layer is multiplied by every token count.
struct Sweep {
  std::vector<Layer> layers;
  std::vector<std::int64_t> tokens;
  Device device;
  Types types;
  Layout layout = Layout::automatic;
  PlanOptions plan;  ///< but for its tokens and overlap
  std::vector<std::shared_ptr<const Peer>> peers;
};

inline constexpr const char* kOwnProvider = "sievemm";

/// One provider on one case. It has a time only if its result was verified.
struct Row {
  std::string provider;
  DenseProblem problem;
  double sparsity = 0;       ///< the case's, also where a peer runs it unpruned
  std::string weights = {};  ///< the name of the case's source; empty for a uniform mask
  bool control = false;      ///< a uniform mask that is there only to be compared with a source
  std::string layout = {};
  std::string kernel = {};
  std::int64_t weight_bytes = 0;
  std::optional<Verification> verification = {};  ///< empty if it could not run
  std::string why_not_run = {};
  std::optional<double> us = {};
  std::optional<double> us_serial = {};
  std::optional<double> speedup = {};  ///< of sievemm over the fastest peer

  bool verified() const { return verification && verification->ok(); }
  /// What the product must read and write: W as the provider holds it, X and Y.
  std::int64_t bytes() const {
    return weight_bytes + byte_size(problem.types.operands, problem.n * problem.k) +
           byte_size(problem.types.output, problem.n * problem.m);
  }
};

/// Times and verifies the sweep, and hands over each row as soon as it is known. A peer's failure is only a row.
void run(const Sweep& sweep, Timer& timer, const std::function<void(const Row&)>& report);

}  // namespace sievemm::bench
