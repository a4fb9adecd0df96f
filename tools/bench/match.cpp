#include "bench/match.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "bench/providers.hpp"

namespace sievemm::bench {
namespace {

/// A lineup has one provider for each layer of a case.
struct Rival {
  const Peer* peer;
  double sparsity;
  std::vector<PeerProvider> lineup = {};
};

/// sievemm on one case, and the peers that it is compared with.
struct Match {
  Case layers;
  Entry blank;  ///< what is known of the case, and why there is no lineup if there is none
  std::vector<OwnProvider> lineup = {};
  std::vector<std::size_t> rivals = {};

  bool is_structured() const { return !lineup.empty() && std::ranges::all_of(lineup, &OwnProvider::is_structured); }
};

std::string subject_of(const Case& layers) {
  if (layers.size() > 1) return "the model";
  const Layer& layer = layers.front();
  return fmt::format("{}{}{}", to_string({layer.m, layer.k}), layer.name.empty() ? "" : " ", layer.name);
}

Match match_of(const Case& layers, const Sweep& sweep, bool control) {
  const Layer& first = layers.front();
  const bool is_model = layers.size() > 1;
  Match match{layers,
              {{.provider = kOwnProvider,
                .operation = is_model ? Operation::model : Operation::matmul,
                .problem = {is_model ? 0 : first.m, is_model ? 0 : first.k, 0, sweep.types, sweep.terms},
                .sparsity = first.pruned_to.value_or(first.sparsity),
                .weights = first.name,
                .control = control,
                .layout = std::string(name(sweep.layout))}}};
  const bool made = attempt(match.blank, [&] {
    for (const Layer& layer : layers) match.lineup.emplace_back(layer, sweep, control);
    match.blank.row.sparsity = match.lineup.front().sparsity();
  });
  if (!made) match.lineup.clear();
  return match;
}

/// A control follows its source.
std::vector<Match> matches_of(std::span<const Case> cases, const Sweep& sweep, const StepSink& announce) {
  std::vector<Match> matches;
  for (const Case& layers : cases) {
    announce(fmt::format("packing {}", subject_of(layers)));
    matches.push_back(match_of(layers, sweep, false));
    if (const Layer& layer = layers.front(); layer.with_uniform && !matches.back().lineup.empty()) {
      const double sparsity = matches.back().blank.row.sparsity;
      matches.push_back(
          match_of({{.m = layer.m, .k = layer.k, .sparsity = sparsity, .pattern = layer.pattern}}, sweep, true));
    }
  }
  return matches;
}

/// A peer whose time does not depend on the mask has one lineup for all the matches.
std::vector<Rival> assign_rivals(std::vector<Match>& matches, const Sweep& sweep) {
  const bool any_structured = std::ranges::any_of(matches, &Match::is_structured);
  std::vector<Rival> rivals;
  for (const auto& peer : sweep.peers) {
    const bool takes_mask = peer->takes() == Takes::same_mask;
    const std::size_t before = rivals.size();
    for (Match& match : matches) {
      const double sparsity = match.blank.row.sparsity;
      if (match.lineup.empty() || (takes_mask && sparsity < sweep.mask_peers_from)) continue;
      if (takes_mask || rivals.size() == before) {
        Rival& rival = rivals.emplace_back(Rival{peer.get(), sparsity});
        for (const Layer& layer : match.layers) rival.lineup.emplace_back(*peer, layer, sweep, any_structured);
      }
      match.rivals.push_back(rivals.size() - 1);
    }
  }
  return rivals;
}

/// With enough tokens, our CPU kernels skip every zero in any layout.
double flops_of(const Row& row, double sparsity, Device device) {
  double share = row.layout == "2:4" || row.layout == "split" || row.layout == "hybrid" ? 0.5 : 1;
  const bool ours_on_cpu = row.provider == kOwnProvider && device == cpu();
  if (ours_on_cpu || row.layout == "gather" || row.layout == "csr") share = 1 - sparsity;
  return 2 * share * static_cast<double>(row.problem.m * row.problem.k) * static_cast<double>(row.problem.all_tokens());
}

template <class Lineup, class... Arguments>
Entry enter(Lineup& lineup, double sparsity, Device device, Arguments&... arguments) {
  std::vector<Entry> entries;
  entries.reserve(lineup.size());
  for (auto& provider : lineup) {
    Entry& entry = entries.emplace_back(provider.enter(arguments...));
    if (!entry.contenders.empty()) entry.row.flops = flops_of(entry.row, sparsity, device);
  }
  return chain(std::move(entries));
}

/// It has no provider if the sweep leaves its kernel out.
Entry own_entry(const Match& match, std::int64_t tokens, const Sweep& sweep) {
  Entry entry = match.blank;
  entry.row.problem.n = tokens;
  if (match.lineup.empty() ||
      !attempt(entry, [&] { entry = enter(match.lineup, entry.row.sparsity, sweep.device, tokens); }))
    return entry;
  return sweep.takes_kernel(entry.row) ? entry : Entry{};
}

/// A peer's row, as it stands beside one of ours.
Row beside(const Row& own, bool structured, const Peer& peer, Row row) {
  if (peer.takes() == Takes::pattern && !structured) {
    row = {.provider = row.provider, .operation = own.operation, .problem = own.problem, .layout = row.layout};
    const std::string_view pattern = name(own.problem.types.pattern());
    row.why_not_run = fmt::format("These weights are not {}. Add --pattern {}.", pattern, pattern);
  }
  row.sparsity = own.sparsity;
  row.weights = own.weights;
  row.failure = nullptr;
  return row;
}

void report_match(Row own, const Match& match, std::span<const Rival> rivals, std::span<const Entry> theirs,
                  const RowSink& report) {
  std::vector<Row> others;
  for (const std::size_t i : match.rivals) {
    if (theirs.empty()) break;
    const Row& other = others.emplace_back(beside(own, match.is_structured(), *rivals[i].peer, theirs[i].row));
    if (own.us && other.us) own.speedups[other.provider] = *other.us / *own.us;
  }
  report(own);
  for (const Row& other : others) report(other);
}

}  // namespace

void run_shape(std::span<const Case> cases, const Sweep& sweep, Timer& timer, const RowSink& report,
               const StepSink& announce) {
  std::vector<Match> matches = matches_of(cases, sweep, announce);
  std::vector<Rival> rivals = assign_rivals(matches, sweep);
  for (const std::int64_t tokens : sweep.tokens_of(cases.front())) {
    announce(fmt::format("{} with {} token{}", subject_of(cases.front()), tokens, tokens == 1 ? "" : "s"));
    std::vector<Entry> entries;
    entries.reserve(matches.size() + rivals.size());
    for (const Match& match : matches) entries.push_back(own_entry(match, tokens, sweep));
    if (std::ranges::any_of(entries, [](const Entry& entry) { return !entry.contenders.empty(); })) {
      for (Rival& rival : rivals) entries.push_back(enter(rival.lineup, rival.sparsity, sweep.device, tokens, timer));
      race_or_drop(entries, timer, sweep.turns);
    }
    for (std::size_t i = 0; i < matches.size(); ++i) {
      Row& own = entries[i].row;
      if (own.provider.empty()) continue;
      if (i + 1 < matches.size() && matches[i + 1].blank.row.control) own.uniform_us = entries[i + 1].row.us;
      report_match(own, matches[i], rivals, std::span(entries).subspan(matches.size()), report);
    }
  }
}

}  // namespace sievemm::bench
