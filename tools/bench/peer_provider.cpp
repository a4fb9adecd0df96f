#include <algorithm>
#include <array>
#include <numeric>

#include "bench/providers.hpp"
#include "bench/routing.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"

namespace sievemm::bench {
namespace {

// Choosing among a peer's methods needs less care than the time that is reported.
constexpr int kTrialTurns = 3;
constexpr std::int64_t kTrialLaunches = 8;

using Judge = std::function<Judgement(const TensorView& y)>;

std::int64_t bytes_of(const Tensor& tensor) { return byte_size(tensor.dtype, tensor.size()); }

/// Judges by the problem's own bound. Where that fails and `or_fast` is set, the bound of fast accumulation decides.
Judge judge_of(const std::vector<Matrix>& w, const Inputs& inputs, const Problem& problem, const Sweep& sweep,
               bool or_fast) {
  const Reference strict = reference_of(w, inputs, problem, sweep);
  const auto loose = std::make_shared<std::optional<Reference>>();
  return [=, &sweep](const TensorView& y) -> Judgement {
    Verification verification = strict.judge(y);
    if (verification.ok() || !or_fast) return {std::move(verification), problem.types.precision};
    Problem fast = problem;
    fast.types.precision = Precision::fast_accumulation;
    if (!*loose) *loose = reference_of(w, inputs, fast, sweep);
    return {(*loose)->judge(y), Precision::fast_accumulation};
  };
}

/// The fastest contender whose result is right, or else the fastest.
std::size_t best_of(std::vector<Contender> contenders, std::span<const Method> methods, const Judge& judge,
                    Timer& timer) {
  for (std::size_t i = 0; i < methods.size(); ++i) {
    contenders[i].rotation = Rotation(bytes_of(methods[i].weights), kTrialLaunches);
  }
  const std::vector<Timing> times = timer.take_turns(contenders, kTrialTurns);
  std::vector<std::size_t> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return times[i].us; });
  for (const std::size_t i : order) {
    const Verification verification = judge(contenders[i].outputs.front()).verification;
    if (verification.ok()) return i;
    log_info("passed over {}, at {:.2f} us. {}", methods[i].kernel, times[i].us, verification.explanation);
  }
  return order.front();
}

std::string padding(const Problem& run, const Problem& wanted) {
  if (run.m == wanted.m && run.k == wanted.k && run.n == wanted.n) return "";
  return fmt::format(", padded to {}x{} and {} tokens", run.m, run.k, run.n);
}

}  // namespace

PeerProvider::PeerProvider(const Peer& peer, Layer layer, const Sweep& sweep, bool has_pattern)
    : peer_(&peer),
      sweep_(&sweep),
      layer_(std::move(layer)),
      sits_out_(peer.takes() == Takes::pattern && !has_pattern) {}

void PeerProvider::make_matrix(const Problem& problem) {
  if (peer_->takes() == Takes::same_mask) {
    matrices_ = make_matrices(layer_, problem, sweep_->device);
    held_ = {peer_->hold(matrices_.front())};
    return;
  }
  require_room_for_peer(problem, sweep_->device);
  Layer layer{.m = problem.m, .k = problem.k};
  if (peer_->takes() == Takes::pattern) layer.pattern = problem.types.pattern();
  const Tensor w = make_w(layer, problem, sweep_->device);
  matrices_ = matrices_of(w);
  // A peer takes the order from the problem, and copies must keep it.
  held_ = {Tensor({w.data, w.dtype, w.shape, w.device}, w.owner)};
}

/// Copies of what the peer was given serve every method and token count.
std::vector<Method> PeerProvider::cold_copies(const Method& method) {
  std::vector<Method> copies(Rotation(bytes_of(method.weights)).copies, method);
  for (std::size_t i = 1; i < copies.size(); ++i) {
    if (method.twin) {
      copies[i] = method.twin();
    } else if (method.weights.data != held_.front().data) {
      copies[i].weights = copy_to(method.weights, sweep_->device);
    } else {
      if (i == held_.size()) held_.push_back(copy_to(held_.front(), sweep_->device));
      copies[i].weights = held_[i];
    }
    if (method.prepare) copies[i].run = method.prepare(copies[i].weights);
  }
  return copies;
}

Contender PeerProvider::contender(const Method& method, const Problem& problem, const Inputs& inputs) {
  const Problem own = method.problem.value_or(problem);
  const Tensor y = make_y(own, sweep_->device);
  const Tensor x = own.terms.x == problem.terms.x ? inputs.x : Inputs(own, sweep_->device).x;
  const auto launch = [copies = cold_copies(method), x, y](std::int64_t copy, Stream stream) {
    copies[copy].run(copies[copy].weights.data, x.data, y.data, stream);
  };
  launch(0, nullptr);  // a library may find out only now that it has no such kernel
  return {launch, Rotation(bytes_of(method.weights)), {y}};
}

void PeerProvider::prepare(Entry& entry, const Problem& problem, Timer& timer) {
  const Types& types = problem.types;
  if (held_.empty()) make_matrix(problem);
  const Inputs inputs(problem, sweep_->device);
  std::vector<Method> methods;
  std::vector<Contender> contenders;
  std::string objection;
  for (const Method& method : peer_->methods(problem, held_.front(), inputs.x, inputs.c)) {
    try {
      contenders.push_back(contender(method, problem, inputs));
      methods.push_back(method);
    } catch (const SystemError& error) {
      objection = error.what();
      log_info("passed over {}. {}", method.kernel, objection);
    }
  }
  if (methods.empty()) throw SystemError(objection);
  const Judge judge =
      judge_of(matrices_, inputs, problem, *sweep_, is_fp8(types.operands) && peer_->may_accumulate_fast());
  const std::size_t best = methods.size() > 1 ? best_of(contenders, methods, judge, timer) : 0;

  if (const std::optional<Problem>& own = methods[best].problem) {
    entry.row.problem.types = own->types;
    entry.row.problem.terms = own->terms;
  }
  entry.row.kernel = methods[best].kernel + padding(problem, entry.row.problem);
  entry.row.weight_bytes = bytes_of(methods[best].weights);
  entry.row.bytes = entry.row.weight_bytes + token_bytes(entry.row.problem);
  entry.contenders = {contenders[best]};
  entry.judge = [this, judge, inputs, problem, y = contenders[best].outputs.front()] {
    Judgement judgement = judge(y);
    judgement.cutlass_failures = cutlass_failures(matrices_, inputs, y, problem, *sweep_);
    return judgement;
  };
}

Entry PeerProvider::enter(std::int64_t tokens, Timer& timer) {
  constexpr std::array kLayouts{"dense", "2:4", "csr"};
  const Problem wanted{layer_.m, layer_.k, tokens, sweep_->types, sweep_->terms};
  const bool is_grouped = wanted.terms.top > 0;
  const Problem problem = peer_->nearest(is_grouped ? RandomRouting(wanted).padded() : wanted);
  if (std::ssize(matrices_) != problem.terms.batch) held_.clear();
  Entry entry{{.provider = peer_->name(),
               .problem = {layer_.m, layer_.k, tokens, problem.types, problem.terms},
               .layout = kLayouts.at(static_cast<std::size_t>(peer_->takes()))}};
  attempt(entry, [&] {
    if (sits_out_) fail("No weights have its pattern.");
    prepare(entry, problem, timer);
    if (!is_grouped) return;
    entry.row.kernel += fmt::format(", as a batch of {}", problem.terms.batch);
    entry.row.bytes = entry.row.weight_bytes + token_bytes(wanted);
  });
  entry.row.problem.terms.batch = wanted.terms.batch;
  entry.row.problem.terms.top = wanted.terms.top;
  return entry;
}

}  // namespace sievemm::bench
