#include "cli/workloads/bench_peers.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "peers/peers.hpp"
#include "sievemm/statistics.hpp"

namespace sievemm::cli {
namespace {

using bench::Sweep;

/// What rounds to 95%. Below it, cuSPARSE takes many times as long as a dense product, and would take most of a run.
constexpr double kVerySparse = 0.945;

bool always(const bench::Layer& /*layer*/) { return true; }

bool is_patterned(const bench::Layer& layer) {
  return (layer.pattern && layer.strays == 0) || (layer.source && check(*layer.source).ok());
}

bool is_very_sparse(const bench::Layer& layer) {
  if (layer.pruned_to.value_or(layer.sparsity) >= kVerySparse) return true;
  return layer.source && statistics(*layer.source).sparsity() >= kVerySparse;
}

struct KnownPeer {
  std::string_view name;
  bool on_gpu;
  bool (*suits)(const bench::Layer& layer);
  std::shared_ptr<const bench::Peer> (*open)(const Sweep& sweep);

  bool suits_some_case(const Sweep& sweep) const {
    return std::ranges::any_of(sweep.cases, [&](const bench::Case& layers) { return suits(layers.front()); });
  }
};

constexpr std::array kPeers{
    KnownPeer{"cublaslt", true, always, [](const Sweep& sweep) { return peers::open_cublaslt(sweep.device); }},
    KnownPeer{"cusparselt", true, is_patterned,
              [](const Sweep& sweep) { return peers::open_cusparselt(sweep.device); }},
    KnownPeer{"cusparse", true, is_very_sparse, [](const Sweep& sweep) { return peers::open_cusparse(sweep.device); }},
    KnownPeer{"openblas", false, always, [](const Sweep& sweep) { return peers::open_openblas(sweep.plan.threads); }},
};

}  // namespace

std::string parse_peer(std::string_view text) {
  std::string word = lower_case(trim(text));
  if (word == "auto" || word == "none" || std::ranges::count(kPeers, word, &KnownPeer::name) > 0) return word;
  refuse("'{}' is not a peer. Choose auto, none, cublaslt, cusparselt, cusparse or openblas.", text);
}

void give_peers(const std::vector<std::string>& chosen, std::span<Sweep> sweeps, std::vector<std::string>& notes) {
  const Sweep& sweep = sweeps.front();
  const auto has = [&](std::string_view word) { return std::ranges::count(chosen, word) > 0; };
  std::vector<std::shared_ptr<const bench::Peer>> opened;
  for (const KnownPeer& peer : kPeers) {
    const bool runs_here = peer.on_gpu == sweep.device.is_cuda();
    if (has(peer.name)) {
      if (!runs_here) {
        refuse("--peers: {} runs on {}, and this run is on {}. Change --peers or --device.", peer.name,
               peer.on_gpu ? "a GPU" : "the CPU", name(sweep.device));
      }
      opened.push_back(peer.open(sweep));
    } else if (has("auto") && runs_here &&
               std::ranges::any_of(sweeps, [&](const Sweep& one) { return peer.suits_some_case(one); })) {
      try {
        opened.push_back(peer.open(sweep));
      } catch (const SystemError& error) {
        notes.push_back(fmt::format("There is no comparison with {}. {}", peer.name, error.what()));
      }
    }
  }
  for (Sweep& one : sweeps) {
    one.peers = opened;
    one.mask_peers_from = has("cusparse") ? 0 : kVerySparse;
  }
}

}  // namespace sievemm::cli
