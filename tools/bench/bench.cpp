#include "bench/bench.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "api/support.hpp"
#include "bench/match.hpp"
#include "bench/providers.hpp"
#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"

namespace sievemm::bench {
namespace {

/// Cases of one shape share one timing of each peer. All their copies are held at once, so only this many do.
constexpr std::size_t kMaxCasesAtOnce = 4;

bool same_shape(const Case& one, const Case& other) {
  return std::ranges::equal(one, other, [](const Layer& a, const Layer& b) { return a.m == b.m && a.k == b.k; });
}

std::vector<std::span<const Case>> by_shape(std::span<const Case> rest) {
  std::vector<std::span<const Case>> groups;
  while (!rest.empty()) {
    const std::size_t most = std::min(rest.size(), kMaxCasesAtOnce);
    std::size_t count = 1;
    while (count < most && same_shape(rest[count], rest[0])) ++count;
    groups.push_back(rest.first(count));
    rest = rest.subspan(count);
  }
  return groups;
}

bool holds_in_order(std::string_view text, std::string_view pattern) {
  for (const std::string_view piece : split(pattern, '*')) {
    const std::size_t place = text.find(piece);
    if (place == std::string_view::npos) return false;
    text.remove_prefix(place + piece.size());
  }
  return true;
}

}  // namespace

std::string_view name(Operation operation) {
  constexpr std::array kNames{"matmul", "model", "prune", "check", "pack", "store", "load", "unpack"};
  return kNames.at(static_cast<std::size_t>(operation));
}

std::string_view name(Change change) {
  constexpr std::array kNames{"faster", "slower", "undecided"};
  return kNames.at(static_cast<std::size_t>(change));
}

bool Sweep::takes_kernel(const Row& row) const {
  // On the CPU, a kernel serves several layouts.
  const std::string own_layout = row.kernel.starts_with(row.layout) ? "" : row.layout + ' ';
  const std::string text =
      lower_case(fmt::format("{} {} {}{}", row.provider, types.operands_name(), own_layout, row.kernel));
  return kernels.empty() ||
         std::ranges::any_of(kernels, [&](const std::string& pattern) { return holds_in_order(text, pattern); });
}

std::optional<double> Row::speedup() const {
  std::optional<double> least;
  for (const auto& [peer, speedup] : speedups) least = std::min(least.value_or(speedup), speedup);
  return least;
}

Sweep with_types(Sweep sweep, const Types& types) {
  const std::string why =
      why_unsupported(sweep.device, types.operands, sweep.layout, types.precision, sweep.quantization);
  if (!why.empty()) throw InputError(why);
  sweep.types = types;
  for (Case& layers : sweep.cases) {
    for (Layer& layer : layers) {
      if (layer.pattern && types.precision == Precision::tf32) layer.pattern = types.pattern();
    }
  }
  return sweep;
}

std::int64_t count_cases(std::span<const Sweep> sweeps) {
  std::int64_t count = 0;
  for (const Sweep& sweep : sweeps)
    count += std::ssize(sweep.cases) * std::max<std::int64_t>(std::ssize(sweep.tokens), 1);
  return count;
}

void require_few_enough(double cases) {
  constexpr int kMaxCases = 1'000'000;
  if (cases > kMaxCases)
    refuse("That is over {} cases, which is the limit. Choose shorter lists, or longer steps.", kMaxCases);
}

void require_room(const Sweep& sweep) {
  for (const std::span<const Case> cases : by_shape(sweep.cases)) require_room(cases, sweep);
}

void run(const Sweep& sweep, Timer& timer, const RowSink& report, const StepSink& announce) {
  require_room(sweep);
  for (const std::span<const Case> cases : by_shape(sweep.cases)) run_shape(cases, sweep, timer, report, announce);
}

}  // namespace sievemm::bench
