#include "tune/tuner.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "bench/providers.hpp"
#include "core/parallel.hpp"
#include "cuda/launch/tiled_weight.hpp"
#include "cuda/plan/planner.hpp"
#include "sievemm/cpu.hpp"
#include "sievemm/layouts.hpp"
#include "tune/cold_layer.hpp"

namespace sievemm::tune {
namespace {

using bench::Layer;
using bench::Sweep;

const gpu::TiledWeight& tiles_of(const gpu::GpuWeight& weight) { return dynamic_cast<const gpu::TiledWeight&>(weight); }

/// Gather has nothing to tune, so where `auto` takes it, this is the layout that it would hold beside it.
Layout tiled_layout(const Matrix& matrix, const Sweep& sweep) {
  if (sweep.layout != Layout::automatic) return sweep.layout;
  const LayoutQuery query{.device = sweep.device, .precision = sweep.types.precision, .tokens = sweep.tokens};
  const Layout layout = estimate_layout(matrix, query).layouts.back();
  return gpu::ops_of(layout).tiled != nullptr ? layout : Layout::bitmap;
}

/// One layer, for all token counts.
class LayerTuner {
 public:
  LayerTuner(const Layer& layer, const bench::OwnWeights& weights, const Sweep& sweep, const Settings& settings)
      : sweep_(sweep),
        settings_(settings),
        layer_(layer, weights, tiled_layout(weights.matrices.front(), sweep), sweep) {}

  /// Loads the kernels for all the counts at once, which keeps more cores busy than one count would.
  void compile_for(const std::vector<std::int64_t>& token_counts) const {
    std::vector<std::pair<plan::Problem, plan::Choice>> jobs;
    for (const std::int64_t tokens : token_counts) {
      const plan::Problem problem = problem_for(tokens);
      const std::vector<Candidate> candidates = ranked_candidates(problem);
      for (const Candidate& one : field_of(candidates)) {
        const auto is_known = [&](const auto& job) { return job.second.config == one.choice.config; };
        if (std::ranges::none_of(jobs, is_known)) jobs.emplace_back(problem, one.choice);
      }
    }
    for_each_in_parallel(jobs, cpu_info().threads,
                         [&](const auto& job) { weight().launcher(job.first, job.second, true); });
  }

  Result tune(std::int64_t tokens, bench::Timer& timer) const {
    const plan::Problem problem = problem_for(tokens);
    Result result{layer_.row_for(tokens), ranked_candidates(problem)};
    std::vector<ColdLayer::Load> kernels;
    for (const Candidate& one : field_of(result.candidates)) {
      kernels.emplace_back(
          [&](const gpu::GpuWeight& copy) { return tiles_of(copy).launcher(problem, one.choice, true); });
    }
    std::vector<bench::Entry> entries = layer_.entries(tokens, kernels);
    result.outcome = hold_trials(entries, timer, sweep_.turns);
    for (std::size_t i = 0; i < entries.size(); ++i) {
      result.candidates[i].verification = entries[i].row.verification;
      result.candidates[i].us = entries[i].row.us;
    }
    if (const Candidate* winner = result.winner()) settings_.records.save(weight().record_key(problem), winner->choice);
    return result;
  }

 private:
  const gpu::TiledWeight& weight() const { return tiles_of(layer_.weight()); }
  plan::Problem problem_for(std::int64_t tokens) const { return weight().problem(tokens, sweep_.types.operands); }

  std::span<const Candidate> field_of(std::span<const Candidate> ranked) const {
    const auto has_hope = [&](const Candidate& one) { return one.estimate_us <= kHopeless * ranked[0].estimate_us; };
    return settings_.times_hopeless ? ranked : ranked.first(std::ranges::count_if(ranked, has_hope));
  }

  const Sweep& sweep_;
  const Settings& settings_;
  ColdLayer layer_;
};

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
  for (const auto& [choice, us] : plan::worth_timing(problem)) ranked.push_back({choice, us});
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
    const LayerTuner tuner(layer, {layer, sweep}, sweep, settings);
    tuner.compile_for(token_counts);
    for (const std::int64_t tokens : token_counts) report(tuner.tune(tokens, timer));
  }
}

}  // namespace sievemm::tune
