#include "cuda/bitmap_launcher.hpp"

#include <fmt/core.h>

#include "core/arithmetic.hpp"
#include "core/log.hpp"
#include "cuda/allocation.hpp"
#include "cuda/batons.hpp"
#include "cuda/tensor_map.hpp"
#include "cuda/wgmma_source.hpp"
#include "plan/planner.hpp"
#include "plan/scheduler.hpp"

namespace sievemm::gpu {
namespace {

constexpr int kElementBytes = 2;

kernels::Output output_of(const Product& product, std::int64_t rows) {
  const std::int64_t pair_bytes = byte_size(product.y_dtype, 2);
  const bool even_pitch = product.tokens == 1 || product.y.row_stride % 2 == 0;
  return {.y = product.y.data,
          .token_stride = product.y.row_stride,
          .row_stride = product.y.column_stride,
          .bias = product.bias,
          .bias_stride = product.bias_stride,
          .rows = static_cast<kernels::u32>(rows),
          .tokens = static_cast<kernels::u32>(product.tokens),
          .y_is_f32 = product.y_dtype == DType::f32,
          .bias_is_f32 = product.bias_dtype == DType::f32,
          .stores_pairs = rows % 2 == 0 && product.y.column_stride == 1 && even_pitch &&
                          reinterpret_cast<std::uintptr_t>(product.y.data) % pair_bytes == 0};
}

}  // namespace

BitmapLauncher::BitmapLauncher(const BitmapWeight& weight, const plan::Choice& choice, std::int64_t tokens,
                               bool overlap_launches)
    : weight_(weight),
      choice_(choice),
      problem_(weight.problem(tokens)),
      overlap_launches_(overlap_launches),
      kernel_(weight.device(), source(weight.dtype(), choice.config), choice.config.shared_bytes()),
      copy_x_(weight.device(), kElementBytes),
      batons_(batons(weight.device())) {
  StreamMemory::prepare(weight.device());
  if (problem_.rows == 0) return;
  const plan::Work work(problem_, choice.config);
  schedule_ = plan::make_schedule(work, choice.sharing, choice.parts);
  workspace_bytes_ = plan::most_partial_sum_bytes(work, choice) + tokens * copied_pitch() * kElementBytes;
}

KernelSource BitmapLauncher::source(DType dtype, const kernels::BitmapConfig& config) {
  return {
      "kernels/bitmap_matmul.cuh",
      fmt::format("sievemm::kernels::bitmap_matmul<{}, sievemm::kernels::BitmapConfig{{{}, {}, {}, {}, {}, {}, {}}}>",
                  device_type(dtype), config.rows, config.tokens, config.columns, config.stage_columns, config.stages,
                  config.blocks_per_sm, config.cluster_sums),
      wgmma_source(dtype, config.tokens)};
}

std::string BitmapLauncher::name() const { return plan::describe(choice_); }

kernels::Schedule BitmapLauncher::schedule_for(std::int64_t tokens) const {
  if (ceil_div(tokens, choice_.config.tokens) == schedule_.token_blocks) return schedule_;
  return plan::make_schedule(plan::Work(weight_.problem(tokens), choice_.config), choice_.sharing, choice_.parts);
}

std::int64_t BitmapLauncher::copied_pitch() const { return round_up(problem_.columns, kMapAlignment / kElementBytes); }

kernels::TensorMap BitmapLauncher::map_x(const Product& product, void* room_for_copy, Stream stream) const {
  const int box_rows = choice_.config.tokens;
  // A map can't be empty, so with k = 0 it shows one zero: the first code of the empty tile.
  if (problem_.columns == 0) return map_in_slabs({weight_.matrix().tiles}, 1, 1, box_rows);
  if (is_mappable(product.x, product.tokens))
    return map_in_slabs(product.x, product.tokens, problem_.columns, box_rows);
  log_debug("X is copied first: its rows are not contiguous, or don't start at multiples of {} bytes", kMapAlignment);
  copy_x_(product.x, product.tokens, problem_.columns, room_for_copy, copied_pitch(), stream);
  return map_in_slabs({room_for_copy, copied_pitch()}, product.tokens, problem_.columns, box_rows);
}

LaunchShape BitmapLauncher::shape_for(const kernels::Schedule& schedule) const {
  const kernels::BitmapConfig& config = choice_.config;
  const int cluster = config.cluster_sums ? static_cast<int>(schedule.parts) : 1;
  // Idle blocks bring the grid to one for each SM. Larger clusters can't reach every SM, so they get none.
  const bool takes_every_sm = overlap_launches_ && config.blocks_per_sm > 1 && cluster <= 2;
  const std::int64_t fewest_blocks = takes_every_sm ? problem_.multiprocessors / cluster * cluster : 0;
  return {.grid = {std::max<std::int64_t>(schedule.workers, fewest_blocks), 1, 1},
          .threads = config.threads(),
          .shared_bytes = config.shared_bytes(),
          .cluster = cluster,
          .overlapped = overlap_launches_};
}

void BitmapLauncher::run(const Product& product, Workspace workspace, Stream stream) const {
  const kernels::Schedule schedule = schedule_for(product.tokens);
  const LaunchShape shape = shape_for(schedule);
  const plan::PartialSumBytes partial = plan::partial_sum_bytes(schedule, choice_.config);
  const std::int64_t copied_tokens = is_mappable(product.x, product.tokens) ? 0 : product.tokens;
  const std::int64_t scratch_bytes = partial.total() + copied_tokens * copied_pitch() * kElementBytes;

  const DeviceScope scope(weight_.device());
  const StreamMemory own(workspace.data != nullptr ? 0 : scratch_bytes, weight_.device(), stream);
  char* scratch = static_cast<char*>(workspace.data != nullptr ? workspace.data : own.data());
  const kernels::ProductArguments arguments{
      .x = map_x(product, scratch + partial.total(), stream),
      .output = output_of(product, problem_.rows),
      .partial_sums = {reinterpret_cast<kernels::u64*>(scratch), scratch + partial.counters},
      .batons = batons_,
      .idle_blocks = static_cast<kernels::u32>(shape.grid[0]) - schedule.workers,
      .schedule = schedule};
  kernel_.launch(shape, stream, arguments, weight_.matrix());
}

}  // namespace sievemm::gpu
