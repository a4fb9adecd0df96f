#include "tune/catalogue.hpp"

#include <algorithm>
#include <set>

#include "api/operands.hpp"
#include "api/support.hpp"
#include "bench/data.hpp"
#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "cuda/launch/flags.hpp"
#include "cuda/launch/matmul_source.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/passes/pattern.hpp"
#include "cuda/passes/reorder_columns.hpp"
#include "cuda/passes/round_tokens.hpp"
#include "cuda/passes/route_tokens.hpp"
#include "cuda/passes/strided_copy.hpp"
#include "cuda/plan/candidates.hpp"
#include "cuda/plan/grouped.hpp"
#include "cuda/plan/planner.hpp"
#include "cuda/plan/quantization.hpp"
#include "cuda/plan/types.hpp"
#include "verify/launch.hpp"

namespace sievemm::tune {
namespace {

using bench::Types;
using gpu::KernelSource;

std::vector<Types> types_of(const Wanted& wanted) {
  if (!wanted.types.empty()) return wanted.types;
  using enum DType;
  if (wanted.quantization) return {{f16}, {bf16}};
  // e2m1 and f64 stand for the other widths that can be pruned and checked.
  return {{f16}, {bf16}, {f32}, {f32, f32, Precision::tf32}, {e4m3}, {e5m2}, {s8}, {e2m1}, {f64}};
}

bool is_wanted(Layout layout, const Wanted& wanted) {
  const auto covers = [layout](Layout named) { return named == layout || named == Layout::automatic; };
  return wanted.layouts.empty() || std::ranges::any_of(wanted.layouts, covers);
}

std::string why_not_on_gpu(const Types& types, Layout layout, const Wanted& wanted = {}) {
  return why_unsupported(cuda(), types.operands, layout, types.precision, wanted.quantization);
}

kernels::Quantization quantization_for(DType x, const Wanted& wanted) {
  return gpu::quantization_of(wanted.quantization, wanted.scale_dtype.value_or(x));
}

template <class T>
void add_once(std::vector<T>& list, const T& item) {
  if (std::ranges::count(list, item) == 0) list.push_back(item);
}

void append(std::vector<KernelSource>& list, const std::vector<KernelSource>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

std::vector<KernelSource> without_repeats(std::vector<KernelSource> list) {
  std::set<std::string> seen;
  std::erase_if(list, [&](const KernelSource& source) { return !seen.insert(source.kernel).second; });
  return list;
}

/// Of the layouts that have kernels of their own. Those have no configs, so a named shape leaves them out.
std::vector<KernelSource> untiled_products(const Wanted& wanted) {
  if (!gpu::flags_for(wanted.shape).empty()) {
    for (const Layout layout : wanted.layouts) {
      if (layout != Layout::automatic) gpu::require_tiled(layout);
    }
    return {};
  }
  std::vector<KernelSource> all;
  for (const gpu::LayoutOps* ops : gpu::all_layouts()) {
    if (ops->tiled != nullptr || !is_wanted(ops->layout, wanted)) continue;
    for (const Types& types : types_of(wanted)) {
      if (why_not_on_gpu(types, ops->layout, wanted).empty()) append(all, ops->kernels(operand_type(types.operands)));
    }
  }
  return all;
}

}  // namespace

Platform parse_platform(std::string_view text) {
  const std::string word = lower_case(trim(text));
  const std::size_t digits = word.find('_') + 1;
  const int capability = parse_number<int>(word == "sm_90a" ? "90" : word.substr(digits)).value_or(0);
  const std::string_view kind = std::string_view(word).substr(0, digits);
  plan::Target target = plan::target_of(capability);
  if (kind == "sm_" && capability >= plan::Target::kOldest) return {gpu::architecture(capability), target};
  if (word != "compute_80" && word != "compute_86" && word != "compute_89") {
    refuse("'{}' is not an architecture that has kernels. Name sm_80 or a later one, such as sm_89 or sm_90.", text);
  }
  target.shared_bytes = plan::Target::kMinSharedBytes;
  return {word, target};
}

std::vector<kernels::Operands> operands_of(const Wanted& wanted) {
  std::vector<kernels::Operands> all;
  for (const gpu::LayoutOps* ops : gpu::all_layouts()) {
    const Layout layout = ops->layout;
    if (ops->tiled == nullptr) continue;
    for (const Types& types : types_of(wanted)) {
      if (!is_wanted(layout, wanted) || !why_not_on_gpu(types, layout, wanted).empty()) continue;
      const DType w = operand_type(types.operands);
      for (const DType x : x_types(w)) {
        add_once(all, gpu::kernel_operands(layout, w, x, types.precision, quantization_for(x, wanted)));
        if (bench::is_fp8(w)) add_once(all, gpu::kernel_operands(layout, w, x, Precision::fast_accumulation));
      }
    }
  }
  return all;
}

std::vector<KernelSource> helper_kernels(const Wanted& wanted) {
  std::vector<KernelSource> all{{verifier::kKernelHeader, verifier::kSumKernel},
                                {verifier::kKernelHeader, verifier::kJudgeKernel},
                                bench::draw_kernel()};
  // Any tensor may be copied, whatever W's type is.
  for (const int element_bytes : {1, 2, 4, 8}) all.push_back(gpu::StridedCopy::source(element_bytes));
  for (const Types& types : types_of(wanted)) {
    append(all, gpu::pattern_sources(types.operands));
    if (std::ranges::count(kBiasTypes, types.operands) > 0) append(all, gpu::RouteTokens::sources(types.operands));
    if (types.operands == DType::s8 || bench::is_fp8(types.operands)) {
      for (const DType x : {DType::f16, DType::bf16, DType::f32})
        all.push_back(gpu::RoundTokens::source(x, types.operands));
    }
    for (const gpu::LayoutOps* ops : gpu::all_layouts()) {
      if (ops->tiled == nullptr || !why_not_on_gpu(types, ops->layout).empty()) continue;
      append(all, ops->kernels(operand_type(types.operands)));
      if (wanted.quantization && ops->quantized != nullptr) append(all, ops->quantized->kernels(types.operands));
    }
  }
  if (wanted.quantization) all.push_back(gpu::ReorderColumns::source());
  return without_repeats(std::move(all));
}

Catalogue catalogue(const Wanted& wanted, const plan::Target& target) {
  const std::vector<kernels::Operands> all_operands = operands_of(wanted);
  const std::vector<KernelSource> untiled = untiled_products(wanted);
  if (all_operands.empty() && untiled.empty() && !wanted.layouts.empty()) {
    throw InputError(why_not_on_gpu(types_of(wanted).front(), wanted.layouts.front(), wanted));
  }
  if (all_operands.empty() && wanted.quantization)
    throw InputError(why_not_on_gpu(types_of(wanted).front(), Layout::dense, wanted));
  Catalogue result;
  for (const kernels::Operands operands : all_operands) {
    try {
      for (const kernels::Config& config : plan::configs_for(operands, wanted.shape, target)) {
        result.kernels.push_back(gpu::matmul_source(config));
      }
      if (gpu::takes_groups(operands.layout) && !plan::names_shape(wanted.shape)) {
        for (const kernels::Config& config : plan::grouped_configs(operands, target)) {
          result.kernels.push_back(gpu::matmul_source(config));
        }
      }
      if (operands.is_quantized()) result.kernels.push_back(gpu::tiled_ops_of(operands).source_in_f64(operands));
    } catch (const InputError& error) {
      add_once(result.refusals, fmt::format("With{}: {}", gpu::flags_for(operands), error.what()));
    }
  }
  if (result.kernels.empty() && !result.refusals.empty()) throw InputError(result.refusals.front());
  append(result.kernels, untiled);
  append(result.kernels, helper_kernels(wanted));
  result.kernels = without_repeats(std::move(result.kernels));
  return result;
}

}  // namespace sievemm::tune
