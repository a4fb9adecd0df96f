#include "bench/bench.hpp"

#include <algorithm>
#include <span>

#include "bench/entrants.hpp"

namespace sievemm::bench {
namespace {

constexpr int kRounds = 7;
/// Layers of one shape share one timing of each peer. All their copies are held at once, so only this many do.
constexpr std::size_t kMostLayersAtOnce = 4;

/// Verifies what the timed launches wrote, and only then gives the row its times.
void settle(Entry& entry, std::span<const double> times) {
  if (entry.contenders.empty()) return;
  const Reference reference = entry.reference();
  for (const Contender& contender : entry.contenders) {
    entry.row.verification = reference.judge(contender.y);
    if (!entry.row.verified()) return;
  }
  entry.row.us = times[0];
  if (times.size() > 1) entry.row.us_serial = times[1];
}

void race(std::vector<Entry>& entries, Timer& timer) {
  std::vector<Contender> contenders;
  for (const Entry& entry : entries)
    contenders.insert(contenders.end(), entry.contenders.begin(), entry.contenders.end());
  const std::vector<double> times = timer.take_turns(contenders, kRounds);
  std::size_t first = 0;
  for (Entry& entry : entries) {
    settle(entry, std::span(times).subspan(first, entry.contenders.size()));
    first += entry.contenders.size();
  }
}

void report_case(Row own, std::span<const Entry> peers, const std::function<void(const Row&)>& report) {
  for (const Entry& peer : peers) {
    if (!own.us || !peer.row.us) continue;
    const double speedup = *peer.row.us / *own.us;
    own.speedup = std::min(own.speedup.value_or(speedup), speedup);
  }
  report(own);
  for (const Entry& peer : peers) {
    Row row = peer.row;
    row.sparsity = own.sparsity;
    row.weights = own.weights;
    report(row);
  }
}

void run_shape(std::span<const Layer> layers, const Sweep& sweep, Timer& timer,
               const std::function<void(const Row&)>& report) {
  std::vector<OwnEntrant> own;
  for (const Layer& layer : layers) {
    const double sparsity = own.emplace_back(layer, sweep, false).sparsity();
    if (layer.with_uniform) own.emplace_back(Layer{layer.m, layer.k, sparsity}, sweep, true);
  }
  std::vector<PeerEntrant> peers;
  peers.reserve(sweep.peers.size());
  for (const auto& peer : sweep.peers) peers.emplace_back(*peer, layers.front(), sweep);

  for (const std::int64_t tokens : sweep.tokens) {
    std::vector<Entry> entries;
    entries.reserve(own.size() + peers.size());
    for (const OwnEntrant& entrant : own) entries.push_back(entrant.enter(tokens));
    for (PeerEntrant& entrant : peers) entries.push_back(entrant.enter(tokens, timer));
    race(entries, timer);
    for (std::size_t i = 0; i < own.size(); ++i) {
      report_case(entries[i].row, std::span(entries).subspan(own.size()), report);
    }
  }
}

std::vector<std::span<const Layer>> by_shape(std::span<const Layer> rest) {
  std::vector<std::span<const Layer>> groups;
  while (!rest.empty()) {
    const std::size_t most = std::min(rest.size(), kMostLayersAtOnce);
    std::size_t count = 1;
    while (count < most && rest[count].m == rest[0].m && rest[count].k == rest[0].k) ++count;
    groups.push_back(rest.first(count));
    rest = rest.subspan(count);
  }
  return groups;
}

}  // namespace

void run(const Sweep& sweep, Timer& timer, const std::function<void(const Row&)>& report) {
  const std::vector<std::span<const Layer>> groups = by_shape(sweep.layers);
  for (const std::span<const Layer> layers : groups) require_room(layers, sweep);
  for (const std::span<const Layer> layers : groups) run_shape(layers, sweep, timer, report);
}

}  // namespace sievemm::bench
