#include "cuda/launch/launcher.hpp"

#include "core/arithmetic.hpp"
#include "core/log.hpp"
#include "cuda/launch/gate_words.hpp"
#include "cuda/launch/matmul_source.hpp"
#include "cuda/launch/output.hpp"
#include "cuda/plan/planner.hpp"
#include "cuda/plan/scheduler.hpp"
#include "cuda/runtime/allocation.hpp"
#include "cuda/runtime/tensor_map.hpp"

namespace sievemm::gpu {
namespace {

/// map(rows of a box) describes the matrix.
template <class Map>
kernels::RowMaps in_boxes(std::int64_t rows, int box_rows, const Map& map) {
  const auto rest = static_cast<int>(rows % box_rows);
  return {.whole = rows >= box_rows ? map(box_rows) : kernels::TensorMap{},
          .rest = rest > 0 ? map(rest) : kernels::TensorMap{},
          .rows = static_cast<kernels::u32>(rows)};
}

}  // namespace

Launcher::Launcher(const TiledWeight& weight, const plan::Problem& problem, const plan::Choice& choice,
                   bool overlap_launches)
    : weight_(weight),
      choice_(choice),
      problem_(problem),
      pdl_(overlap_launches && !choice.config.is_sm80()),
      kernel_(weight.device(), matmul_source(choice.config), shared_bytes_of(choice.config)),
      copy_x_(weight.device(), element_bytes()),
      gate_words_(gate_words(weight.device())) {
  StreamMemory::prepare(weight.device());
  if (problem_.rows == 0) return;
  if (weight.matrix().table.order != 0) reorder_x_.emplace(weight.device(), pdl_);
  if (problem_.operands.is_dense() && !choice.config.is_sm80()) {
    const DeviceScope scope(weight.device());
    const kernels::TiledMatrix w = weight.matrix();
    w_maps_ = in_boxes(problem_.rows, choice.config.rows, [&](int box_rows) {
      return map_in_atoms({w.tiles, w.pitch / element_bytes()}, element_bytes(), problem_.rows,
                          std::max<std::int64_t>(problem_.columns, 1), box_rows);
    });
  }
  const plan::Work work(problem_, choice.config);
  schedule_ = plan::make_schedule(work, choice.sharing, choice.parts);
  workspace_bytes_ = plan::max_partial_sum_bytes(work, choice) + problem.tokens * copied_pitch() * element_bytes();
}

std::string Launcher::name() const { return plan::describe(choice_); }

kernels::Schedule Launcher::schedule_for(std::int64_t tokens) const {
  if (ceil_div(tokens, choice_.config.tokens) == schedule_.token_blocks) return schedule_;
  plan::Problem fewer = problem_;
  fewer.tokens = tokens;
  return plan::make_schedule(plan::Work(fewer, choice_.config), choice_.sharing, choice_.parts);
}

std::int64_t Launcher::copied_pitch() const { return round_up(problem_.columns, kMapAlignment / element_bytes()); }

Strided<const void> Launcher::aligned_x(const Product& product, void* room_for_copy, Stream stream) const {
  if (reorder_x_) {
    (*reorder_x_)(matrix_of(product.x, product.x_dtype), product.tokens, weight_.matrix(), room_for_copy,
                  copied_pitch(), stream);
    return {room_for_copy, copied_pitch()};
  }
  if (problem_.columns == 0 || is_mappable(product.x, element_bytes(), product.tokens)) return product.x;
  log_info("X is copied first: its rows are not contiguous, or don't start at multiples of {} bytes", kMapAlignment);
  copy_x_(product.x, product.tokens, problem_.columns, room_for_copy, copied_pitch(), stream);
  return {room_for_copy, copied_pitch()};
}

kernels::RowMaps Launcher::map_x(Strided<const void> x, std::int64_t tokens) const {
  return in_boxes(tokens, choice_.config.tokens / choice_.config.multicast_ctas, [&](int box_rows) {
    // A map can't be empty, so with k = 0 it shows one zero: the start of an empty W.
    if (problem_.columns == 0) return map_in_atoms({weight_.matrix().tiles}, element_bytes(), 1, 1, box_rows);
    return map_in_atoms(x, element_bytes(), tokens, problem_.columns, box_rows);
  });
}

kernels::TiledMatrix Launcher::rows_of(Strided<const void> x) const {
  return {.tiles = static_cast<const kernels::u8*>(x.data),
          .offsets = nullptr,
          .row_tiles = 0,
          .column_tiles = 0,
          .pitch = x.row_stride * element_bytes(),
          .columns = static_cast<kernels::u32>(problem_.columns)};
}

std::optional<kernels::TensorMap> Launcher::map_y(const Product& product) const {
  if (choice_.config.is_sm80() || product.terms.gated) return std::nullopt;
  const int bytes = bit_width(product.y_dtype) / 8;
  const int box_tokens = choice_.config.staged_tokens;
  const Strided<const void> y{product.y.data, product.y.row_stride, product.y.column_stride};
  // Rows end on TMA's unit too, so that it can't touch what follows them.
  if (box_tokens == 0 || bytes != 2 || problem_.rows * bytes % kMapAlignment != 0 ||
      !is_mappable(y, bytes, product.tokens)) {
    return std::nullopt;
  }
  return map_in_atoms(y, bytes, product.tokens, problem_.rows, box_tokens);
}

LaunchShape Launcher::shape_for(const kernels::Schedule& schedule) const {
  const kernels::Config& config = choice_.config;
  const int cluster = config.multicast_ctas * (config.cluster_reduction ? static_cast<int>(schedule.parts) : 1);
  // Idle blocks bring the grid to one for each SM. Larger clusters can't reach every SM, so they get none.
  const bool takes_every_sm = pdl_ && config.blocks_per_sm > 1 && cluster <= 2;
  const std::int64_t min_blocks = takes_every_sm ? problem_.multiprocessors / cluster * cluster : 0;
  return {.grid = {std::max<std::int64_t>(std::int64_t{schedule.ctas} * config.multicast_ctas, min_blocks), 1, 1},
          .threads = config.threads(),
          .shared_bytes = shared_bytes_of(config),
          .cluster = cluster,
          .pdl = pdl_};
}

void Launcher::run(const Product& product, Workspace workspace, Stream stream) const {
  const kernels::Schedule schedule = schedule_for(product.tokens);
  const LaunchShape shape = shape_for(schedule);
  const plan::PartialSumBytes partial = plan::partial_sum_bytes(schedule, choice_.config);
  const std::int64_t copied_tokens =
      !reorder_x_ && is_mappable(product.x, element_bytes(), product.tokens) ? 0 : product.tokens;
  const std::int64_t scratch_bytes = partial.total() + copied_tokens * copied_pitch() * element_bytes();

  const DeviceScope scope(weight_.device(), stream);
  const StreamMemory own(workspace.data != nullptr ? 0 : scratch_bytes, weight_.device(), stream);
  char* scratch = static_cast<char*>(workspace.data != nullptr ? workspace.data : own.data());
  const bool is_sm80 = choice_.config.is_sm80();
  const Strided<const void> x = aligned_x(product, scratch + partial.total(), stream);
  const std::optional<kernels::TensorMap> y = map_y(product);
  const kernels::ProductArguments arguments{
      .x = is_sm80 ? kernels::RowMaps{} : map_x(x, product.tokens),
      .y = y.value_or(kernels::TensorMap{}),
      .stages_y = y.has_value(),
      .output = output_of(product, problem_.rows),
      .partial_sums = {reinterpret_cast<kernels::u64*>(scratch), scratch + partial.counters},
      .gate_words = gate_words_,
      .idle_blocks = static_cast<kernels::u32>(shape.grid[0]) - schedule.ctas * choice_.config.multicast_ctas,
      .schedule = schedule};
  if (is_sm80) return kernel_.launch(shape, stream, arguments, weight_.matrix(), rows_of(x));
  if (w_maps_) return kernel_.launch(shape, stream, arguments, *w_maps_);
  kernel_.launch(shape, stream, arguments, weight_.matrix());
}

}  // namespace sievemm::gpu
