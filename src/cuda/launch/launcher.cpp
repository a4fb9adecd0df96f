#include "cuda/launch/launcher.hpp"

#include "core/arithmetic.hpp"
#include "core/log.hpp"
#include "cuda/launch/gate_words.hpp"
#include "cuda/launch/matmul_source.hpp"
#include "cuda/launch/output.hpp"
#include "cuda/plan/grouped.hpp"
#include "cuda/plan/planner.hpp"
#include "cuda/runtime/allocation.hpp"
#include "cuda/runtime/tensor_map.hpp"

namespace sievemm::gpu {
namespace {

std::int64_t x_tokens(const Product& product) {
  return product.tokens / (product.groups.share_x ? product.groups.count : 1);
}

}  // namespace

Launcher::Launcher(const TiledWeight& weight, const plan::Problem& problem, const plan::Choice& choice,
                   bool overlap_launches)
    : Launcher(weight, nullptr, problem, choice, overlap_launches) {}

Launcher::Launcher(const TiledBatch& batch, const plan::Problem& problem, const plan::Choice& choice,
                   bool overlap_launches)
    : Launcher(batch.first(), &batch, problem, choice, overlap_launches) {}

Launcher::Launcher(const TiledWeight& weight, const TiledBatch* batch, const plan::Problem& problem,
                   const plan::Choice& choice, bool overlap_launches)
    : weight_(weight),
      batch_(batch),
      choice_(choice),
      problem_(problem),
      pdl_(overlap_launches && !choice.config.is_sm80()),
      kernel_(weight.device(), matmul_source(choice.config), shared_bytes_of(choice.config, choice.config.grouped)),
      copy_x_(weight.device(), element_bytes(), pdl_),
      gate_words_(gate_words(weight.device())) {
  StreamMemory::prepare(weight.device());
  if (problem_.rows == 0) return;
  if (batch != nullptr ? batch->sorts_columns() : weight.matrix().table.order != 0)
    reorder_x_.emplace(weight.device(), pdl_);
  if (problem_.operands.is_dense() && !choice.config.is_sm80()) w_maps_ = weight.maps(choice.config.w_box_rows());
  if (batch != nullptr) {
    max_cut_tiles_ = plan::max_cut_tiles(problem, choice);
    workspace_bytes_ = partial_sum_bytes(plan::grouped_schedule(problem, choice, problem.grouping)).total() +
                       problem.grouping.tokens * copied_pitch() * element_bytes();
    return;
  }
  const plan::Work work(problem_, choice.config);
  schedule_ = plan::make_schedule(work, choice.sharing, choice.parts);
  workspace_bytes_ = plan::max_partial_sum_bytes(work, choice) + problem.tokens * copied_pitch() * element_bytes();
}

std::string Launcher::name() const { return plan::describe(choice_); }

kernels::Schedule Launcher::schedule_for(const Product& product) const {
  const std::int64_t tokens = product.tokens;
  if (batch_ != nullptr) return plan::grouped_schedule(problem_, choice_, {product.groups.count, tokens});
  if (ceil_div(tokens, choice_.config.tokens) == schedule_.token_blocks) return schedule_;
  plan::Problem fewer = problem_;
  fewer.tokens = tokens;
  return plan::make_schedule(plan::Work(fewer, choice_.config), choice_.sharing, choice_.parts);
}

plan::PartialSumBytes Launcher::partial_sum_bytes(const kernels::Schedule& schedule) const {
  if (max_cut_tiles_ > 0) return plan::partial_sum_bytes(max_cut_tiles_, schedule.ctas, choice_.config);
  return plan::partial_sum_bytes(schedule, choice_.config);
}

kernels::Groups Launcher::groups_of(const Product& product) const {
  const Groups& groups = product.groups;
  const auto each = static_cast<kernels::u32>(product.tokens / groups.count);
  return {.matrices = batch_ != nullptr ? batch_->table_from(groups.first) : nullptr,
          .ends = groups.ends,
          .count = static_cast<kernels::u32>(groups.count),
          .tokens_each = each,
          .tokens = static_cast<kernels::u32>(product.tokens),
          .x_lag = groups.share_x ? each : 0,
          .max_cut_tiles = max_cut_tiles_,
          .ends_are_ready = groups.ends_are_ready};
}

std::int64_t Launcher::copied_pitch() const { return round_up(problem_.columns, kMapAlignment / element_bytes()); }

std::int64_t Launcher::tokens_to_copy(const Product& product) const {
  if (reorder_x_) return product.tokens;
  return problem_.columns == 0 || is_mappable(product.x, element_bytes(), x_tokens(product)) ? 0 : x_tokens(product);
}

Launcher::AlignedX Launcher::aligned_x(const Product& product, void* room_for_copy, Stream stream) const {
  const std::int64_t copied = tokens_to_copy(product);
  if (copied == 0) return {product.x, x_tokens(product) + product.groups.spare_tokens};
  if (reorder_x_) {
    (*reorder_x_)(matrix_of(product.x, product.x_dtype), groups_of(product), weight_.matrix(), room_for_copy,
                  copied_pitch(), stream);
  } else {
    log_info("X is copied first: its rows are not contiguous, or don't start at multiples of {} bytes", kMapAlignment);
    copy_x_(product.x, copied, problem_.columns, room_for_copy, copied_pitch(), stream);
  }
  return {{room_for_copy, copied_pitch()}, copied};
}

kernels::RowMaps Launcher::map_x(const AlignedX& x) const {
  const auto map = [&](int box_rows) {
    // A map can't be empty, so with k = 0 it shows one zero: the start of an empty W.
    if (problem_.columns == 0) return map_in_atoms({weight_.matrix().tiles}, element_bytes(), 1, 1, box_rows);
    return map_in_atoms(x.rows, element_bytes(), x.tokens, problem_.columns, box_rows);
  };
  const int box_rows = choice_.config.tokens / choice_.config.multicast_ctas;
  if (batch_ == nullptr) return in_boxes(x.tokens, box_rows, map);
  const int step = choice_.config.width_step();
  return {map(box_rows), step < choice_.config.tokens ? map(step) : kernels::TensorMap{}, 0};
}

kernels::TiledMatrix Launcher::rows_of(Strided<const void> x) const {
  return {.tiles = static_cast<const kernels::u8*>(x.data),
          .offsets = nullptr,
          .row_tiles = 0,
          .column_tiles = 0,
          .pitch = x.row_stride * element_bytes(),
          .columns = static_cast<kernels::u32>(problem_.columns)};
}

Launcher::StagedY Launcher::map_y(const Product& product) const {
  const kernels::Config& config = choice_.config;
  const int bytes = bit_width(product.y_dtype) / 8;
  if (config.staged_tokens == 0 || bytes != 2 || product.groups.y_skip != 0) return {};
  // Lines end on TMA's unit too, so that it can't touch what follows them.
  const auto fits = [&](Strided<const void> y, std::int64_t lines, std::int64_t length) {
    return length * bytes % kMapAlignment == 0 && is_mappable(y, bytes, lines);
  };
  const int rows_to_one = product.terms.gated ? 2 : 1;
  const std::int64_t rows = problem_.rows / rows_to_one;
  if (const Strided<const void> y{product.y.data, product.y.row_stride, product.y.column_stride};
      fits(y, product.tokens, rows)) {
    return {kernels::Staging::tokens,
            map_in_atoms(y, bytes, product.tokens, rows, config.y_box_tokens(), kernels::kSwizzleBytes / rows_to_one)};
  }
  const Strided<const void> transposed{product.y.data, product.y.column_stride, product.y.row_stride};
  if (!config.stages_rows() || product.terms.gated || !fits(transposed, rows, product.tokens)) return {};
  return {kernels::Staging::rows, map_in_atoms(transposed, bytes, rows, product.tokens, kernels::kWarpgroupRows,
                                               config.piece_tokens() * bytes)};
}

LaunchShape Launcher::shape_for(const kernels::Schedule& schedule, bool behind_whole_sms) const {
  const kernels::Config& config = choice_.config;
  const int cluster = config.multicast_ctas * (config.cluster_reduction ? static_cast<int>(schedule.parts) : 1);
  // Idle blocks bring the grid to one for each SM. Larger clusters can't reach every SM, so they get none.
  const bool takes_every_sm = pdl_ && config.blocks_per_sm > 1 && cluster <= 2;
  const std::int64_t min_blocks = takes_every_sm ? problem_.multiprocessors / cluster * cluster : 0;
  return {.grid = {std::max<std::int64_t>(std::int64_t{schedule.ctas} * config.multicast_ctas, min_blocks), 1, 1},
          .threads = config.threads(),
          .shared_bytes = shared_bytes_of(config, behind_whole_sms && choice_.ctas_per_sm == 1),
          .cluster = cluster,
          .pdl = pdl_};
}

void Launcher::run(const Product& product, Workspace workspace, Stream stream) const {
  const kernels::Schedule schedule = schedule_for(product);
  const LaunchShape shape = shape_for(schedule, product.groups.behind_whole_sms);
  const plan::PartialSumBytes partial = partial_sum_bytes(schedule);
  const std::int64_t scratch_bytes = partial.total() + tokens_to_copy(product) * copied_pitch() * element_bytes();

  const DeviceScope scope(weight_.device(), stream);
  const StreamMemory own(workspace.data != nullptr ? 0 : scratch_bytes, weight_.device(), stream);
  char* scratch = static_cast<char*>(workspace.data != nullptr ? workspace.data : own.data());
  const bool is_sm80 = choice_.config.is_sm80();
  const AlignedX x = aligned_x(product, scratch + partial.total(), stream);
  kernels::Groups groups = groups_of(product);
  if (reorder_x_) groups.x_lag = 0;  // each matrix has a copy
  const StagedY y = map_y(product);
  const kernels::ProductArguments arguments{
      .x = is_sm80 ? kernels::RowMaps{} : map_x(x),
      .y = y.map,
      .staging = y.staging,
      .output = output_of(product, problem_.rows),
      .partial_sums = {reinterpret_cast<kernels::u64*>(scratch), scratch + partial.counters},
      .gate_words = gate_words_,
      .idle_blocks = static_cast<kernels::u32>(shape.grid[0]) - schedule.ctas * choice_.config.multicast_ctas,
      .w_origin = reinterpret_cast<std::uintptr_t>(product.bare_buffer),
      .groups = groups,
      .schedule = schedule};
  if (is_sm80) return kernel_.launch(shape, stream, arguments, weight_.matrix(), rows_of(x.rows));
  if (w_maps_) return kernel_.launch(shape, stream, arguments, *w_maps_);
  kernel_.launch(shape, stream, arguments, weight_.matrix());
}

}  // namespace sievemm::gpu
