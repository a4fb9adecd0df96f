#include "tune/tuner.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "api/products.hpp"
#include "api/weight_state.hpp"
#include "bench/providers.hpp"
#include "core/parallel.hpp"
#include "cuda/launch/tiled_weight.hpp"
#include "cuda/plan/planner.hpp"
#include "cuda/plan/scheduler.hpp"
#include "sievemm/cpu.hpp"
#include "sievemm/layouts.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::tune {
namespace {

using bench::Layer;
using bench::Sweep;

const gpu::TiledWeight& tiles_of(const WeightData& weight) {
  return dynamic_cast<const gpu::TiledWeight&>(*weight.packings.front().matrices.front());
}

/// Gather has nothing to tune, so where `auto` takes it, this is the layout that it would hold beside it.
Layout tiled_layout(const Matrix& matrix, const Sweep& sweep) {
  if (sweep.layout != Layout::automatic) return sweep.layout;
  const LayoutQuery query{.device = sweep.device, .precision = sweep.types.precision, .tokens = sweep.tokens};
  const Layout layout = estimate_layout(matrix, query).layouts.back();
  return layout == Layout::gather ? Layout::bitmap : layout;
}

/// A clone would own its memory, and a kernel may load such weights earlier than borrowed ones.
WeightData twin_of(WeightData weight, const WeightOptions& options) {
  if (weight.borrowed.empty()) {
    auto& matrix = weight.packings.front().matrices.front();
    matrix = matrix->clone();
    return weight;
  }
  return pack_weight(std::array{Matrix(copy_to(weight.borrowed.front(), weight.device))}, std::nullopt, options);
}

/// One layer and its cold copies, for all token counts.
class LayerTuner {
 public:
  LayerTuner(const Layer& layer, const Sweep& sweep, const Settings& settings)
      : sweep_(sweep), settings_(settings), matrix_(bench::make_weights(layer, sweep.types.operands, sweep.device)) {
    const WeightOptions options{
        .device = sweep.device, .layout = tiled_layout(matrix_, sweep), .precision = sweep.types.precision};
    copies_.push_back(pack_weight({&matrix_, 1}, std::nullopt, options));
    while (std::ssize(copies_) < rotation().copies) copies_.push_back(twin_of(copies_.front(), options));
    const auto elements = static_cast<double>(layer.m * layer.k);
    row_ = {.provider = bench::kOwnProvider,
            .problem = {layer.m, layer.k, 0, sweep.types},
            .sparsity = layer.source ? 1 - static_cast<double>(weight().nonzeros()) / elements : layer.sparsity,
            .weights = layer.name,
            .layout = std::string(name(options.layout)),
            .weight_bytes = weight().bytes()};
  }

  /// Loads the kernels for all the counts at once, which keeps more cores busy than one count would.
  void compile_for(const std::vector<std::int64_t>& token_counts) const {
    std::vector<std::pair<plan::Problem, plan::Choice>> jobs;
    for (const std::int64_t tokens : token_counts) {
      const plan::Problem problem = problem_for(tokens);
      const std::vector<Candidate> candidates = ranked_candidates(problem);
      for (const Candidate& one : worth_timing(candidates)) {
        const auto is_known = [&](const auto& job) { return job.second.config == one.choice.config; };
        if (std::ranges::none_of(jobs, is_known)) jobs.emplace_back(problem, one.choice);
      }
    }
    for_each_in_parallel(jobs, cpu_info().threads,
                         [&](const auto& job) { weight().launcher(job.first, job.second, true); });
  }

  Result tune(std::int64_t tokens, bench::Timer& timer) const {
    const plan::Problem problem = problem_for(tokens);
    Result result{row_, ranked_candidates(problem)};
    result.row.problem.n = tokens;
    const Tensor x =
        bench::random_tensor(matrix_.dtype(), {tokens, problem.columns}, sweep_.device, bench::Seed::tokens);
    const Reference reference = bench::reference_of(matrix_, x, result.row.problem, sweep_);
    const std::span<const Candidate> field = worth_timing(result.candidates);
    const Tensor scratch = scratch_for(problem, field);
    std::vector<bench::Entry> entries;
    for (const Candidate& candidate : field) {
      const bench::Contender one = contender(problem, candidate.choice, x, scratch);
      const auto judge = [&, y = one.outputs.front()] {
        return bench::Judgement{reference.judge(y), sweep_.types.precision};
      };
      entries.push_back({result.row, {one}, judge});
    }
    result.outcome = hold_trials(entries, timer, sweep_.turns);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      result.candidates[i].verification = entries[i].row.verification;
      result.candidates[i].us = entries[i].row.us;
    }
    if (const Candidate* winner = result.winner()) settings_.records.save(weight().record_key(problem), winner->choice);
    return result;
  }

 private:
  const gpu::TiledWeight& weight() const { return tiles_of(copies_.front()); }
  bench::Rotation rotation() const { return bench::Rotation(weight().bytes()); }
  plan::Problem problem_for(std::int64_t tokens) const { return weight().problem(tokens, sweep_.types.operands); }

  std::span<const Candidate> worth_timing(std::span<const Candidate> ranked) const {
    const auto has_hope = [&](const Candidate& one) { return one.estimate_us <= kHopeless * ranked[0].estimate_us; };
    return settings_.times_hopeless ? ranked : ranked.first(std::ranges::count_if(ranked, has_hope));
  }

  /// The candidates use it in turn.
  Tensor scratch_for(const plan::Problem& problem, std::span<const Candidate> field) const {
    std::size_t bytes = 0;
    for (const Candidate& one : field) {
      bytes = std::max(bytes, weight().launcher(problem, one.choice, true)->workspace_bytes());
    }
    return empty(DType::u8, {static_cast<std::int64_t>(bytes)}, sweep_.device);
  }

  bench::Contender contender(const plan::Problem& problem, const plan::Choice& choice, const Tensor& x,
                             const Tensor& scratch) const {
    std::vector<std::shared_ptr<const PlannedKernel>> kernels;
    kernels.reserve(copies_.size());
    for (const WeightData& copy : copies_) kernels.push_back(tiles_of(copy).launcher(problem, choice, true));
    const Workspace workspace{scratch.data, static_cast<std::size_t>(scratch.size())};
    const Tensor y = empty(sweep_.types.output, {problem.tokens, problem.rows}, sweep_.device);
    const Product product = as_product(x, y, {.alpha = row_.problem.alpha()});
    const auto launch = [=](std::int64_t copy, Stream stream) { kernels[copy]->run(product, workspace, stream); };
    return {launch, rotation(), {y}};
  }

  const Sweep& sweep_;
  const Settings& settings_;
  Matrix matrix_;
  std::vector<WeightData> copies_;
  bench::Row row_;
};

/// Whether it fills the halves of SMs that are meant for the next launch. That can gain 10% in a row of equal layers,
/// which is what a trial times, and lose 25% among the different layers of a model.
bool crowds_sms(const plan::Problem& problem, const plan::Choice& choice) {
  const kernels::Config& config = choice.config;
  if (config.is_sm80() || config.blocks_per_sm == 1) return false;
  const kernels::Schedule schedule = plan::make_schedule(plan::Work(problem, config), choice.sharing, choice.parts);
  return std::int64_t{schedule.ctas} * config.multicast_ctas > problem.multiprocessors;
}

/// A model's layers are tuned one by one, and a shape that it has twice only once.
std::vector<Layer> layers_of(const Sweep& sweep) {
  std::vector<Layer> layers;
  for (const bench::Case& model : sweep.cases) {
    for (auto layer = model.begin(); layer != model.end(); ++layer) {
      const auto is_alike = [&](const Layer& other) { return other.m == layer->m && other.k == layer->k; };
      if (std::none_of(model.begin(), layer, is_alike)) layers.push_back(*layer);
    }
  }
  return layers;
}

}  // namespace

std::vector<Candidate> ranked_candidates(const plan::Problem& problem) {
  std::vector<Candidate> ranked;
  for (const auto& [choice, us] : plan::estimates(problem, {})) ranked.push_back({choice, us});
  std::ranges::stable_sort(ranked, {}, &Candidate::estimate_us);
  const auto crowds = [&](const Candidate& one) { return crowds_sms(problem, one.choice); };
  ranked.erase(std::remove_if(ranked.begin() + 1, ranked.end(), crowds), ranked.end());
  return ranked;
}

std::vector<std::int64_t> with_rounded(const std::vector<std::int64_t>& tokens) {
  std::set<std::int64_t> all(tokens.begin(), tokens.end());
  for (const std::int64_t count : tokens) all.insert(rounded_tokens(count));
  return {all.begin(), all.end()};
}

void run(const Sweep& sweep, const Settings& settings, bench::Timer& timer,
         const std::function<void(const Result&)>& report) {
  const std::vector<Layer> layers = layers_of(sweep);
  Sweep rounded = sweep;
  for (const Layer& layer : layers) {
    rounded.tokens = with_rounded(sweep.tokens_of({layer}));
    bench::require_room(std::array{bench::Case{layer}}, rounded);
  }
  for (const Layer& layer : layers) {
    const std::vector<std::int64_t> token_counts = with_rounded(sweep.tokens_of({layer}));
    const LayerTuner tuner(layer, sweep, settings);
    tuner.compile_for(token_counts);
    for (const std::int64_t tokens : token_counts) report(tuner.tune(tokens, timer));
  }
}

}  // namespace sievemm::tune
