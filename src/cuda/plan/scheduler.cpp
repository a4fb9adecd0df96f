#include "cuda/plan/scheduler.hpp"

#include <algorithm>
#include <ranges>

#include "core/arithmetic.hpp"

namespace sievemm::plan {
namespace {

using kernels::Cut;
using kernels::Schedule;

/// Gives CTAs in turn as many k-tiles as fit in `time`, and returns whether they took all that follow the whole tiles.
bool deal_runs(const Work& work, double time, std::int64_t ctas, Schedule& schedule) {
  const std::int64_t end = work.tiles() * work.k_tiles();
  std::int64_t unit = schedule.whole_tiles * work.k_tiles();
  for (std::int64_t cta = 0; cta <= schedule.ctas; ++cta) {
    schedule.cuts[cta] = {static_cast<kernels::u32>(unit / work.k_tiles()),
                          static_cast<kernels::u32>(unit % work.k_tiles())};
    if (cta >= ctas || unit == end) continue;
    const double deadline = work.time_before(unit) + time;
    const auto later = std::views::iota(unit + 1, end);
    unit += 1 + (std::ranges::partition_point(
                     later, [&](std::int64_t k_tile) { return work.time_before(k_tile + 1) <= deadline; }) -
                 later.begin());
  }
  return schedule.cuts[schedule.ctas].tile == work.tiles();
}

/// Finds the shortest time in which the runs cover the work. That also leaves the fewest runs, so the fewest partial
/// sums to add.
void cut_at_equal_cost(const Work& work, Schedule& schedule) {
  const std::int64_t shared_tiles = work.tiles() - schedule.whole_tiles;
  const std::int64_t ctas = std::min<std::int64_t>(schedule.ctas, shared_tiles * kernels::kMaxRunsInATile);
  double enough = 2 * work.time_before(work.tiles() * work.k_tiles());
  double too_short = 0;
  while (shared_tiles > 0 && enough - too_short > 0.002 * enough && enough > 1e-3) {
    const double middle = (too_short + enough) / 2;
    (deal_runs(work, middle, ctas, schedule) ? enough : too_short) = middle;
  }
  deal_runs(work, enough, ctas, schedule);
}

}  // namespace

Schedule make_schedule(const Work& work, Sharing sharing, int parts) {
  Schedule schedule{};
  schedule.row_blocks = work.row_blocks();
  schedule.token_blocks = work.token_blocks();
  schedule.k_tiles = work.k_tiles();
  if (sharing == Sharing::split_k) {
    schedule.parts = std::min<std::int64_t>(parts, work.k_tiles());
    schedule.ctas = schedule.tiles() * schedule.parts;
    return schedule;
  }
  schedule.ctas = work.ctas();
  if (sharing == Sharing::whole_tiles) {
    schedule.whole_tiles = work.tiles();
  } else if (work.token_blocks() > 1) {
    // CTAs that move along k together share their operands in L2, so only the last, partial wave is cut.
    schedule.whole_tiles = work.tiles() - work.tiles() % work.ctas();
  }
  cut_at_equal_cost(work, schedule);
  while (schedule.ctas > schedule.whole_tiles && schedule.cuts[schedule.ctas - 1].tile == schedule.tiles()) {
    --schedule.ctas;
  }
  return schedule;
}

PartialSumBytes partial_sum_bytes(std::int64_t shared_tiles, std::int64_t ctas, const kernels::Config& config) {
  const std::int64_t warps = std::int64_t{config.multicast_ctas} * config.consumer_warps();
  return {.counters = round_up(shared_tiles * warps * std::int64_t{sizeof(kernels::u64)}, 256),
          .sums = 2 * ctas * config.multicast_ctas * config.accumulator_bytes()};
}

PartialSumBytes partial_sum_bytes(const Schedule& schedule, const kernels::Config& config) {
  const bool shares_tiles = schedule.parts != 0
                                ? schedule.parts > 1
                                : std::ranges::any_of(schedule.cuts, [](Cut cut) { return cut.k_tile != 0; });
  if (!shares_tiles || config.cluster_reduction) return {};
  return partial_sum_bytes(schedule.tiles() - schedule.whole_tiles, schedule.ctas, config);
}

std::int64_t max_partial_sum_bytes(const Work& work, const Choice& choice) {
  if (choice.sharing != Sharing::stream_k) {
    return partial_sum_bytes(make_schedule(work, choice.sharing, choice.parts), choice.config).total();
  }
  return partial_sum_bytes(std::max(work.row_blocks(), work.ctas()), work.ctas(), choice.config).total();
}

}  // namespace sievemm::plan
