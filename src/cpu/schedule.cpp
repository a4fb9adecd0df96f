#include "cpu/schedule.hpp"

#include <algorithm>
#include <array>

#include "core/arithmetic.hpp"

namespace sievemm::cpu_backend {
namespace {

// Work is counted in bytes of weights: what a core could read from memory in the same time.
constexpr double kBytesPerColumnAndToken = 8;
constexpr double kBytesPerThread = 128 << 10;
/// Storing a panel's sums takes as long as multiplying this many columns.
constexpr std::int64_t kEpilogueColumns = 16;

double work_before(const Panels& w, std::int64_t tokens, std::int64_t panel) {
  const auto columns = static_cast<double>(panel * (w.columns + kEpilogueColumns));
  return static_cast<double>(w.bytes_before(panel)) + kBytesPerColumnAndToken * columns * static_cast<double>(tokens);
}

std::int64_t first_panel(const Panels& w, std::int64_t tokens, std::int64_t index, std::int64_t shares) {
  if (index == shares) return w.count();
  const double target = work_before(w, tokens, w.count()) * static_cast<double>(index) / static_cast<double>(shares);
  const auto is_before = [&](const std::int64_t& start) {
    return work_before(w, tokens, &start - w.starts.data()) < target;
  };
  return std::partition_point(w.starts.begin(), w.starts.end() - 1, is_before) - w.starts.begin();
}

/// Cycles for a column of a panel, on a core with two multiply-adds and two loads a cycle.
double skip_cycles(double density, std::int64_t tokens, std::int64_t lanes) {
  constexpr double kLatency = 4;
  constexpr double kOpening = 24;
  const std::int64_t vectors = even_piece(tokens, kMaxSkipVectors * lanes, lanes) / lanes;
  const double per_nonzero = 1.1 * std::max(kLatency, static_cast<double>(vectors + 1) / 2);
  return static_cast<double>(ceil_div(tokens, vectors * lanes)) * (kOpening + kPanelRows * density * per_nonzero);
}

}  // namespace

std::string_view name(Method method) {
  constexpr std::array kNames{"stream", "panel", "skip"};
  return kNames.at(static_cast<std::size_t>(method));
}

Method fastest_method(const Panels& w, std::int64_t tokens, const MicroKernels& kernels) {
  if (tokens <= kernels.tile_tokens) return Method::stream;
  const double density =
      static_cast<double>(w.starts.back()) / std::max(1.0, static_cast<double>(w.masks.size()) * kPanelRows);
  const double panel_cycles = static_cast<double>(tokens) * kPanelRows / kernels.lanes / 2;
  return skip_cycles(density, tokens, kernels.lanes) < panel_cycles ? Method::skip : Method::panel;
}

std::int64_t even_piece(std::int64_t total, std::int64_t most, std::int64_t step) {
  return total == 0 ? step : round_up(ceil_div(total, ceil_div(total, most)), step);
}

int useful_threads(const Panels& w, std::int64_t tokens, int most) {
  return static_cast<int>(std::clamp<double>(work_before(w, tokens, w.count()) / kBytesPerThread, 1, most));
}

Range panel_share(const Panels& w, std::int64_t tokens, std::int64_t index, std::int64_t shares) {
  return {first_panel(w, tokens, index, shares), first_panel(w, tokens, index + 1, shares)};
}

}  // namespace sievemm::cpu_backend
