#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "bench/data.hpp"
#include "bench/peer.hpp"
#include "bench/timing/timer.hpp"
#include "sievemm/examine.hpp"
#include "sievemm/matmul.hpp"
#include "sievemm/quantize.hpp"
#include "sievemm/verify.hpp"

namespace sievemm::bench {

enum class Operation : std::uint8_t {
  matmul,
  model,  ///< products of several shapes, launched back to back
  prune,
  check,
  pack,
  store,  ///< into the form of a packed file
  load,   ///< from a packed file to a Weight
  unpack,
};

/// The spelling of JSON reports.
std::string_view name(Operation operation);

/// What is timed as one: a layer, or a model's layers in a row.
using Case = std::vector<Layer>;

inline constexpr int kDefaultTurns = 7;
inline constexpr int kMaxTurns = 1000;

struct Row;

/// Every case is multiplied by every token count.
struct Sweep {
  std::vector<Case> cases;
  std::vector<std::int64_t> tokens;  ///< none gives each case as many as its W has rows
  Device device;
  Types types;
  Layout layout = Layout::automatic;
  PlanOptions plan;  ///< but for its tokens and overlap
  std::vector<std::shared_ptr<const Peer>> peers;
  int turns = kDefaultTurns;
  double mask_peers_from = 0;  ///< the least sparsity at which a peer runs that takes the case's mask
  Terms terms = {};
  std::optional<CutlassRule> cutlass_rule = {};  ///< results are also held to it, which changes no verdict
  /// If there are any, sievemm runs only where its kernel's name, such as "sievemm f16 bitmap avx2 panel", holds the
  /// pieces of one of them in order. They are in lower case, with stars between the pieces.
  std::vector<std::string> kernels = {};
  std::optional<QuantizeOptions> quantization = {};  ///< of sievemm's weights; peers keep theirs in X's type

  bool takes_kernel(const Row& row) const;
  std::vector<std::int64_t> tokens_of(const Case& layers) const {
    return tokens.empty() ? std::vector{layers.front().m} : tokens;
  }
};

/// The sweep in these types, with 1:2 as tf32's pattern. Throws InputError if its device can't run that.
Sweep with_types(Sweep sweep, const Types& types);

inline constexpr const char* kOwnProvider = "sievemm";

enum class Change : std::uint8_t { faster, slower, undecided };

/// The spelling of JSON reports.
std::string_view name(Change change);

/// With an earlier run.
struct Comparison {
  double old_us = 0;
  Change change = Change::undecided;
};

/// One provider on one case. It has a time only if its result was verified.
struct Row {
  std::string provider;
  Operation operation = Operation::matmul;
  /// The case's sizes, and 0 for those that it lacks; the provider's types and terms; the precision that it was judged
  /// by.
  Problem problem;
  double sparsity = 0;       ///< the case's, also where a peer runs it unpruned
  std::string weights = {};  ///< the name of the case's source; empty for a uniform mask
  bool control = false;      ///< a uniform mask that is there only to be compared with a source
  std::string layout = {};
  std::string kernel = {};
  std::int64_t weight_bytes = 0;
  std::int64_t bytes = 0;                         ///< what it must read and write: W as the provider holds it, X and Y
  std::optional<Verification> verification = {};  ///< empty if it could not run
  std::string why_not_run = {};
  std::optional<double> us = {};
  std::optional<double> us_serial = {};
  std::map<std::string, double> speedups = {};  ///< of sievemm over each peer that has a time
  std::optional<double> uniform_us = {};        ///< of the control, for a source that has one
  Sampling sampling = {};                       ///< of `us`
  double flops = 0;                 ///< what it must compute: with every weight that its layout does not skip
  std::exception_ptr failure = {};  ///< set where it is sievemm that could not run
  std::optional<Comparison> comparison = {};
  std::optional<QuantizeOptions> quantization = {};  ///< with its group
  std::optional<std::int64_t> cutlass_failures = {};

  bool verified() const { return verification && verification->ok(); }
  bool is_product() const { return operation == Operation::matmul || operation == Operation::model; }
  /// Each case, with one token count, has one such row.
  bool ends_a_case() const {
    return provider == kOwnProvider && !control && (is_product() || operation == Operation::check);
  }
  /// The verdict, or "not run".
  std::string_view outcome() const { return verification ? name(verification->verdict) : "not run"; }
  /// Over the fastest peer.
  std::optional<double> speedup() const;
};

using RowSink = std::function<void(const Row&)>;
/// Is told of each step before it starts. It may throw, to end the run there.
using StepSink = std::function<void(const std::string& step)>;

/// Each token count counts as a case.
std::int64_t count_cases(std::span<const Sweep> sweeps);
/// Throws InputError for more cases than any run could end.
void require_few_enough(double cases);

/// Throws InputError if a case is too large for the device.
void require_room(const Sweep& sweep);

/// Times and verifies the sweep, and hands over each row as soon as it is known. A failure is only a row.
void run(const Sweep& sweep, Timer& timer, const RowSink& report, const StepSink& announce = [](const std::string&) {});

/// The same for pruning, checking and packing a matrix of each case's size and pattern, and on the CPU for the steps of
/// unstructured weights too. It takes a cpu_timer() on every device. A failure ends it.
void run_preparation(
    const Sweep& sweep, Timer& timer, const RowSink& report, const StepSink& announce = [](const std::string&) {});

}  // namespace sievemm::bench
