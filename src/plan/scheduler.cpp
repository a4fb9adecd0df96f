#include "plan/scheduler.hpp"

#include <algorithm>
#include <ranges>

#include "core/arithmetic.hpp"

namespace sievemm::plan {
namespace {

using kernels::Cut;
using kernels::Schedule;

/// More parts would cost more to add up than they save.
constexpr std::int64_t kMaxRunsInATile = 8;

/// Gives workers in turn as many steps as fit in `time`, and returns whether they took all that follow the whole tiles.
bool deal_runs(const Work& work, double time, std::int64_t workers, Schedule& schedule) {
  const std::int64_t end = work.tiles() * work.steps();
  std::int64_t unit = schedule.whole_tiles * work.steps();
  for (std::int64_t worker = 0; worker <= schedule.workers; ++worker) {
    schedule.cuts[worker] = {static_cast<kernels::u32>(unit / work.steps()),
                             static_cast<kernels::u32>(unit % work.steps())};
    if (worker >= workers || unit == end) continue;
    const double deadline = work.time_before(unit) + time;
    const auto later = std::views::iota(unit + 1, end);
    unit += 1 + (std::ranges::partition_point(
                     later, [&](std::int64_t step) { return work.time_before(step + 1) <= deadline; }) -
                 later.begin());
  }
  return schedule.cuts[schedule.workers].tile == work.tiles();
}

/// Finds the shortest time in which the runs cover the work. That also leaves the fewest runs, so the fewest sums to
/// add.
void cut_at_equal_cost(const Work& work, Schedule& schedule) {
  const std::int64_t shared_tiles = work.tiles() - schedule.whole_tiles;
  const std::int64_t workers = std::min<std::int64_t>(schedule.workers, shared_tiles * kMaxRunsInATile);
  double enough = 2 * work.time_before(work.tiles() * work.steps());
  double too_short = 0;
  while (shared_tiles > 0 && enough - too_short > 0.002 * enough && enough > 1e-3) {
    const double middle = (too_short + enough) / 2;
    (deal_runs(work, middle, workers, schedule) ? enough : too_short) = middle;
  }
  deal_runs(work, enough, workers, schedule);
}

PartialSumBytes bytes_for(std::int64_t shared_tiles, std::int64_t workers, const kernels::Config& config) {
  const std::int64_t warps = std::int64_t{config.team_blocks} * config.multiplying_warps();
  return {.counters = round_up(shared_tiles * warps * std::int64_t{sizeof(kernels::u64)}, 256),
          .sums = 2 * workers * config.team_blocks * config.sum_bytes()};
}

}  // namespace

Schedule make_schedule(const Work& work, Sharing sharing, int parts) {
  Schedule schedule{};
  schedule.row_blocks = work.row_blocks();
  schedule.token_blocks = work.token_blocks();
  schedule.steps = work.steps();
  if (sharing == Sharing::split_k) {
    schedule.parts = std::min<std::int64_t>(parts, work.steps());
    schedule.workers = schedule.tiles() * schedule.parts;
    return schedule;
  }
  schedule.workers = work.workers();
  if (sharing == Sharing::whole_tiles) {
    schedule.whole_tiles = work.tiles();
  } else if (work.token_blocks() > 1) {
    // Workers that move along k together share their operands in L2, so only the last, partial wave is cut.
    schedule.whole_tiles = work.tiles() - work.tiles() % work.workers();
  }
  cut_at_equal_cost(work, schedule);
  while (schedule.workers > schedule.whole_tiles && schedule.cuts[schedule.workers - 1].tile == schedule.tiles()) {
    --schedule.workers;
  }
  return schedule;
}

PartialSumBytes partial_sum_bytes(const Schedule& schedule, const kernels::Config& config) {
  const bool shares_tiles = schedule.parts != 0
                                ? schedule.parts > 1
                                : std::ranges::any_of(schedule.cuts, [](Cut cut) { return cut.step != 0; });
  if (!shares_tiles || config.cluster_sums) return {};
  return bytes_for(schedule.tiles() - schedule.whole_tiles, schedule.workers, config);
}

std::int64_t most_partial_sum_bytes(const Work& work, const Choice& choice) {
  if (choice.sharing != Sharing::stream_k) {
    return partial_sum_bytes(make_schedule(work, choice.sharing, choice.parts), choice.config).total();
  }
  return bytes_for(std::max(work.row_blocks(), work.workers()), work.workers(), choice.config).total();
}

}  // namespace sievemm::plan
