#include <algorithm>

#include "core/arithmetic.hpp"
#include "cuda/kernel.hpp"
#include "sievemm/memory.hpp"
#include "verify/engine.hpp"
#include "verify/launch.hpp"
#include "verify/operand.hpp"

namespace sievemm::verifier {
namespace {

constexpr std::int64_t kPanelBytes = 64 << 20;  // of a host matrix that is expanded at a time
constexpr std::int64_t kMostJudgingBlocks = 1024;

Tensor expand_rows(const Matrix& w, std::int64_t first, std::int64_t count, const Place& place) {
  Tensor panel = zeros(w.dtype(), {count, w.columns()});
  const std::int64_t row_bytes = byte_size(w.dtype(), w.columns());
#pragma omp parallel for num_threads(place.threads)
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

bool sum_on_gpu(const Operands& operands, const Sizes& sizes, Sums* sums, const Place& place) {
  const Tensor met_fraction = copy_to(zeros(DType::s32, {1}), place.device, place.stream);
  SumArguments job{};
  job.x = operands.x;
  job.bias = operands.bias;
  job.tokens = sizes.tokens;
  job.m = sizes.m;
  job.k = sizes.k;
  job.sums = sums;
  job.met_fraction = met_fraction.as<int>();

  const Matrix& w = operands.w;
  if (w.device().is_cuda()) {
    sum_panel(std::get<DenseForm>(w.form()).values, job, place);
  } else {
    const std::int64_t row_bytes = std::max<std::int64_t>(1, byte_size(w.dtype(), sizes.k));
    const std::int64_t panel_rows = std::max<std::int64_t>(1, kPanelBytes / row_bytes);
    for (; job.first_output < sizes.m; job.first_output += panel_rows) {
      const std::int64_t count = std::min<std::int64_t>(panel_rows, sizes.m - job.first_output);
      sum_panel(expand_rows(w, job.first_output, count, place), job, place);
    }
  }
  return *copy_to(met_fraction, cpu(), place.stream).as<int>() == 0;
}

Tally judge_on_gpu(const Rule& rule, const Sums* sums, const Rows& y, const Sizes& sizes, const Place& place) {
  const std::int64_t outputs = sizes.tokens * sizes.m;
  const std::int64_t blocks = std::min(kMostJudgingBlocks, ceil_div(outputs, kThreads));
  const Tensor tallies = empty(DType::u8, {blocks, sizeof(Tally)}, place.device);
  gpu::Kernel(place.device, {kKernelHeader, kJudgeKernel})
      .launch({.grid = {blocks, 1, 1}, .threads = kThreads}, place.stream,
              JudgeArguments{rule, sums, y, outputs, sizes.m, tallies.as<Tally>()});
  const Tensor on_host = copy_to(tallies, cpu(), place.stream);
  Tally total{};
  for (std::int64_t block = 0; block < blocks; ++block) total.merge(on_host.as<Tally>()[block]);
  return total;
}

}  // namespace sievemm::verifier
