#include "cuda/plan/estimate.hpp"

#include <algorithm>
#include <cmath>

#include "cuda/plan/scheduler.hpp"

namespace sievemm::plan {
namespace {

using kernels::Schedule;
using kernels::Segment;

struct CtaTime {
  double multiplying = 0;
  double finishing = 0;  ///< after its last multiply, if it is the last to arrive at a shared tile
};

CtaTime time_of_cta(const Work& work, const Schedule& schedule, const kernels::Config& config, kernels::u32 cta) {
  const Costs& costs = work.costs();
  CtaTime time;
  kernels::SegmentWalk walk(schedule, cta);
  for (Segment segment{}; walk.next(segment);) {
    time.multiplying += work.time_of(segment) + costs.tile_end_us;
    if (config.cluster_reduction) {
      time.finishing = costs.cluster_us + costs.cluster_block_us * schedule.parts +
                       (schedule.parts > 2 ? costs.large_cluster_us : 0) +
                       (schedule.parts * config.column_groups > 1 ? costs.move_accumulators_us : 0);
    } else if (segment.k_tiles() < schedule.k_tiles) {
      const int sharers =
          static_cast<int>(schedule.end_sharer(segment.tile, cta) - schedule.first_sharer(segment.tile, cta));
      time.finishing = std::max(time.finishing, costs.arrival_us + sharers * costs.move_accumulators_us);
    }
  }
  return time;
}

double norm(std::initializer_list<double> limits, double order) {
  const double longest = std::max(limits);
  double sum = 0;
  for (const double limit : limits) sum += std::pow(limit / longest, order);
  return longest * std::pow(sum, 1 / order);
}

}  // namespace

double estimate_us(const Problem& problem, const Work& work, const Choice& choice) {
  const kernels::Config& config = choice.config;
  const Schedule schedule = make_schedule(work, choice.sharing, choice.parts);

  // With several token blocks all tiles cost the same, so the first CTAs stand for the rest.
  const auto sampled = work.token_blocks() > 1 ? std::min<std::int64_t>(schedule.ctas, work.ctas()) : schedule.ctas;
  CtaTime slowest;
  for (kernels::u32 cta = 0; cta < sampled; ++cta) {
    const CtaTime time = time_of_cta(work, schedule, config, cta);
    slowest = {std::max(slowest.multiplying, time.multiplying), std::max(slowest.finishing, time.finishing)};
  }

  const Costs& costs = work.costs();
  const int cluster_blocks = config.multicast_ctas * (config.cluster_reduction ? static_cast<int>(schedule.parts) : 1);
  const double blocks_on_an_sm = static_cast<double>(schedule.ctas) * config.multicast_ctas /
                                 (problem.multiprocessors * cluster_fill(cluster_blocks));
  const double memory_us = static_cast<double>(problem.w_bytes) / memory_bytes_per_us(problem);
  const double power_us = static_cast<double>(work.tiles() * work.k_tiles() * config.multicast_ctas) *
                          costs.sustained_k_tile_us / problem.multiprocessors;
  // Blocks that share an SM take turns at its work, but start and finish side by side.
  return norm({std::ceil(blocks_on_an_sm) * slowest.multiplying, memory_us, power_us}, costs.norm_order) +
         std::ceil(blocks_on_an_sm / config.blocks_per_sm) * (costs.start_us + slowest.finishing);
}

}  // namespace sievemm::plan
