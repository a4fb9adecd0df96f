#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "cuda/jit/kernel.hpp"
#include "sievemm/memory.hpp"
#include "verify/engine.hpp"
#include "verify/launch.hpp"
#include "verify/operand.hpp"

namespace sievemm::verifier {
namespace {

constexpr std::int64_t kPanelBytes = 64 << 20;  // of a host matrix that is expanded at a time
constexpr std::int64_t kMaxJudgingBlocks = 1024;
static_assert(kMaxJudgingBlocks * kThreads >= kMaxSampled, "A thread samples at most one output.");

/// Rows are padded to start on whole bytes, whatever the type.
Tensor expand_rows(const Matrix& w, std::int64_t first, std::int64_t count, const Place& place) {
  Tensor panel = zeros(w.dtype(), {count, round_up(w.columns(), 4)});
  const std::int64_t row_bytes = byte_size(w.dtype(), panel.shape[1]);
#pragma omp parallel for num_threads(team(place.threads))
  for (std::int64_t row = 0; row < count; ++row) {
    w.read_row(first + row, 0, w.columns(), panel.as<char>() + row * row_bytes);
  }
  return panel;
}

void sum_panel(const TensorView& panel, SumArguments job, const Place& place) {
  const Operand w(panel, place.device, place.stream);
  job.w = w.rows();
  job.rows = panel.shape[0];
  const std::int64_t tiles = ceil_div(job.rows, kTileSide) * ceil_div(job.tokens, kTileSide);
  gpu::Kernel(place.device, {kKernelHeader, kSumKernel})
      .launch({.grid = {tiles, 1, 1}, .threads = kThreads}, place.stream, job);
  synchronize(place.device, place.stream);  // before the panel is freed
}

}  // namespace

IntegerSizes sum_on_gpu(const Matrix& w, const Rows& x, std::int64_t tokens, Totals totals, const Place& place) {
  const Tensor sizes = copy_to(zeros(DType::u8, {sizeof(IntegerSizes)}), place.device, place.stream);
  SumArguments job{};
  job.x = x;
  job.tokens = tokens;
  job.m = w.rows();
  job.k = w.columns();
  job.sums = totals.sums;
  job.nonzeros = totals.nonzeros;
  job.sizes = sizes.as<IntegerSizes>();

  if (w.device().is_cuda()) {
    sum_panel(std::get<DenseForm>(w.form()).values, job, place);
  } else {
    const std::int64_t row_bytes = std::max<std::int64_t>(1, byte_size(w.dtype(), w.columns()));
    const std::int64_t panel_rows = std::max<std::int64_t>(1, kPanelBytes / row_bytes);
    for (std::int64_t first = 0; first < w.rows(); first += panel_rows) {
      job.sums = totals.sums + first;
      job.nonzeros = totals.nonzeros + first;
      sum_panel(expand_rows(w, first, std::min(panel_rows, w.rows() - first), place), job, place);
    }
  }
  return *copy_to(sizes, cpu(), place.stream).as<IntegerSizes>();
}

Survey judge_on_gpu(const Rule& rule, const Rows& y, std::int64_t outputs, const Place& place) {
  const std::int64_t blocks = std::min(kMaxJudgingBlocks, ceil_div(outputs, kThreads));
  // One allocation and one copy serve both.
  const std::size_t bytes = blocks * sizeof(Tally) + sample_size(outputs) * sizeof(Facts);
  const auto sample_in = [&](const Tensor& both) { return reinterpret_cast<Facts*>(both.as<Tally>() + blocks); };
  const Tensor found = empty(DType::u8, {static_cast<std::int64_t>(bytes)}, place.device);
  gpu::Kernel(place.device, {kKernelHeader, kJudgeKernel})
      .launch({.grid = {blocks, 1, 1}, .threads = kThreads}, place.stream,
              JudgeArguments{rule, y, outputs, found.as<Tally>(), sample_in(found)});
  const Tensor on_host = copy_to(found, cpu(), place.stream);
  Tally total{};
  for (std::int64_t block = 0; block < blocks; ++block) total.merge(on_host.as<Tally>()[block]);
  return {total, {sample_in(on_host), sample_in(on_host) + sample_size(outputs)}};
}

}  // namespace sievemm::verifier
