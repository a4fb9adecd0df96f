#include "plan/estimate.hpp"

#include <algorithm>
#include <cmath>

#include "plan/h100_model.hpp"
#include "plan/scheduler.hpp"

namespace sievemm::plan {
namespace {

using kernels::Schedule;
using kernels::Segment;

struct WorkerTime {
  double multiplying = 0;
  double finishing = 0;  ///< after its last multiply, if it is the last to arrive everywhere
};

WorkerTime time_of_worker(const Work& work, const Schedule& schedule, const kernels::BitmapConfig& config,
                          kernels::u32 worker) {
  WorkerTime time;
  kernels::SegmentWalk walk(schedule, worker);
  for (Segment segment{}; walk.next(segment);) {
    time.multiplying += work.time_of(segment) + model::move_sums_us(config);
    if (config.cluster_sums) {
      time.finishing = model::cluster_sum_us(config, static_cast<int>(schedule.parts));
    } else if (segment.steps() < schedule.steps) {
      const int sharers =
          static_cast<int>(schedule.end_sharer(segment.tile, worker) - schedule.first_sharer(segment.tile, worker));
      time.finishing = std::max(time.finishing, model::kArrivalUs) + (sharers + 1) * model::move_sums_us(config);
    }
  }
  return time;
}

}  // namespace

double estimate_us(const Problem& problem, const Work& work, const Choice& choice) {
  const kernels::BitmapConfig& config = choice.config;
  const Schedule schedule = make_schedule(work, choice.sharing, choice.parts);

  // With several token blocks all tiles cost the same, so the first workers stand for the rest.
  const auto sampled =
      work.token_blocks() > 1 ? std::min<std::int64_t>(schedule.workers, work.workers()) : schedule.workers;
  WorkerTime slowest;
  for (kernels::u32 worker = 0; worker < sampled; ++worker) {
    const WorkerTime time = time_of_worker(work, schedule, config, worker);
    slowest = {std::max(slowest.multiplying, time.multiplying), std::max(slowest.finishing, time.finishing)};
  }

  const bool large_clusters = config.cluster_sums && schedule.parts > 2;
  const double waves =
      std::ceil(schedule.workers / (problem.multiprocessors * (large_clusters ? model::kLargeClusterFill : 1)));
  const double memory_us = static_cast<double>(problem.tile_offsets.back()) / model::memory_bytes_per_us(problem);
  const double power_us = static_cast<double>(work.tiles() * work.steps()) * model::step_us(config) /
                          (problem.multiprocessors * model::sustained_share(config));
  const double fixed_us = model::start_us(config) + slowest.finishing;
  return std::max({waves * slowest.multiplying, memory_us, power_us}) + waves * fixed_us;
}

}  // namespace sievemm::plan
