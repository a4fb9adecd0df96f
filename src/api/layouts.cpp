#include "api/layouts.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "api/support.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/log.hpp"
#include "core/parallel.hpp"
#include "core/placement.hpp"
#include "cpu/bitmap/panels.hpp"
#include "cpu/gather/bands.hpp"
#include "cpu/gather/weight.hpp"
#include "cuda/device/integers.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/launch/gpu_weight.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/passes/pattern.hpp"
#include "cuda/plan/layout_choice.hpp"
#include "cuda/plan/quantization.hpp"
#include "cuda/plan/scale_range.hpp"
#include "cuda/runtime/driver.hpp"
#include "sievemm/cpu.hpp"
#include "sievemm/forms.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/quantized/parts.hpp"
#include "sparsity/survey.hpp"

namespace sievemm {
namespace {

Survey survey(const Matrix& matrix, Pattern pattern, int tile_columns, Stream stream) {
  require_numeric(matrix.dtype());
  if (matrix.rows() == 0 || matrix.columns() == 0) return {};
  if (!matrix.device().is_cuda()) return survey_on_host(matrix, pattern, tile_columns);
  const TensorView& values = std::get<DenseForm>(matrix.form()).values;
  require_aligned(values, "W");
  return gpu::survey(values, pattern, tile_columns, stream);
}

/// With a matrix for each thread, one team takes them all.
Survey survey(std::span<const Matrix> batch, Pattern pattern, int tile_columns, Stream stream) {
  std::vector<Survey> found(batch.size());
  const auto survey_one = [&](const Matrix& one) {
    found[&one - batch.data()] = survey(one, pattern, tile_columns, stream);
  };
  const int threads = omp_get_max_threads();
  if (std::ssize(batch) >= threads && std::ranges::none_of(batch, &Device::is_cuda, &Matrix::device)) {
    for_each_in_parallel(batch, threads, survey_one);
  } else {
    std::ranges::for_each(batch, survey_one);
  }
  Survey total;
  for (const Survey one : found) total += one;
  return total;
}

/// All but the GPU and its layouts.
plan::LayoutProblem surveyed(std::span<const Matrix> matrices, DType operands, const LayoutQuery& query) {
  plan::LayoutProblem problem{std::ssize(matrices), matrices[0].rows(), matrices[0].columns()};
  problem.dtype = operands;
  problem.precision = query.precision;
  problem.expected_tokens = query.tokens;
  const int tile_columns = kernels::kSwizzleBytes * 8 / bit_width(operands);
  const Survey found = survey(matrices, pattern_for(query.precision), tile_columns, query.stream);
  const std::int64_t tiles = ceil_div(problem.rows, kSurveyTileRows) * ceil_div(problem.columns, tile_columns);
  const auto count = static_cast<double>(problem.matrices);
  const double weights = std::max(count * problem.elements(), 1.0);
  problem.density = static_cast<double>(found.nonzeros) / weights;
  problem.stray_share = static_cast<double>(found.strays) / weights;
  problem.violating_share =
      static_cast<double>(found.violating_tiles) / std::max(count * static_cast<double>(tiles), 1.0);
  return problem;
}

/// The first matrix stands for its batch.
void describe_codes(const Matrix& quantized, plan::LayoutProblem& problem) {
  const gpu::Arrangement columns = gpu::arrange(quantized, true);
  const bool is_in_range = gpu::scale_range(with_dtype(quantized, problem.dtype), columns.how).has_value();
  problem.quantization = is_in_range ? columns.how : gpu::with_table(columns.how, kernels::Scales::in_f64);
  problem.sorts_columns = is_in_range && !columns.order.empty();
  problem.groups_across = QuantizedParts(quantized).groups_across();
}

void offer_layouts(plan::LayoutProblem& problem) {
  const bool has_codes = problem.quantization.code != kernels::Code::none;
  for (const gpu::LayoutOps* plain : gpu::all_layouts()) {
    if (has_codes && !gpu::why_no_codes(plain->layout, problem.quantization.bits()).empty()) continue;
    if (problem.matrices > 1 && !gpu::takes_groups(plain->layout)) continue;
    const gpu::LayoutOps* ops = &gpu::ops_of(plain->layout, problem.quantization);
    const bool takes_type = ops->why_unsupported(problem.dtype, problem.precision).empty();
    if (takes_type && ops->suits(problem)) problem.layouts.insert(ops->layout);
  }
}

LayoutEstimate choose_for_cpu(const plan::LayoutProblem& problem, std::span<const Matrix> matrices) {
  const DType operands = problem.dtype;
  const std::int64_t nonzeros = std::llround(problem.density * problem.elements());
  LayoutEstimate estimate{.device_name = cpu_info().name,
                          .layouts = {},
                          .dense_bytes = problem.matrices * byte_size(operands, problem.rows * problem.columns)};
  if (is_quantized(matrices[0])) {
    const QuantizedParts parts(matrices[0]);
    const std::int64_t scale_bytes = problem.rows * parts.groups_across() * std::int64_t{sizeof(float)};
    estimate.layouts = {Layout::dense};
    estimate.bytes = problem.matrices * (parts.form().values.size() + scale_bytes);
    estimate.reason = "The CPU holds every code of quantised weights.";
  } else if (cpu_backend::prefers_gather(problem.rows, problem.columns, problem.density, problem.expected_tokens)) {
    estimate.layouts = {Layout::gather};
    estimate.bytes = problem.matrices * cpu_backend::band_bytes(operands, problem.rows, problem.columns, nonzeros);
    estimate.reason = "With so few nonzeros, gather is the CPU's fastest.";
  } else {
    estimate.layouts = {problem.violating_share > 0 ? Layout::bitmap : Layout::two_of_four};
    estimate.bytes = problem.matrices * cpu_backend::panel_bytes(operands, problem.rows, problem.columns, nonzeros);
    estimate.reason = "The CPU holds all but the sparsest weights as a bitmap.";
  }
  log_info("chose the layout {}. {}", name(estimate.layouts[0]), estimate.reason);
  return estimate;
}

}  // namespace

plan::Gpu gpu_for(const LayoutQuery& query) {
  if (query.device) return gpu::gpu_of(*query.device);
  if (std::optional<plan::Gpu> typical = plan::typical_gpu(query.compute_capability)) return *typical;
  refuse("There is no typical sm_{} GPU to estimate for. Choose sm_80, sm_86, sm_89 or sm_90, or name a device.",
         query.compute_capability);
}

LayoutChoice choose_layouts(std::span<const Matrix> matrices, const LayoutQuery& query) {
  const DType operands = operand_type(query.dtype.value_or(matrices[0].dtype()));
  plan::LayoutProblem problem = surveyed(matrices, operands, query);
  if (query.device && !query.device->is_cuda()) return {choose_for_cpu(problem, matrices), problem};
  if (is_quantized(matrices[0])) describe_codes(matrices[0], problem);
  problem.gpu = gpu_for(query);
  offer_layouts(problem);
  LayoutEstimate estimate = plan::choose_layouts(problem);
  if (std::max(problem.rows, problem.columns) > gpu::kLargestDimension) estimate.fits = false;
  return {estimate, problem};
}

LayoutEstimate estimate_layout(std::span<const Matrix> batch, const LayoutQuery& query) {
  const WeightOptions options{
      .device = query.device.value_or(cuda()), .precision = query.precision, .tokens = query.tokens};
  if (const std::string why = why_unfit(batch, options, query.dtype); !why.empty()) throw InputError(why);
  return choose_layouts(batch, query).estimate;
}

LayoutEstimate estimate_layout(const Matrix& matrix, const LayoutQuery& query) {
  return estimate_layout(std::span(&matrix, 1), query);
}

}  // namespace sievemm
