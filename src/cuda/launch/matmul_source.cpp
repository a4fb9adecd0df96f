#include "cuda/launch/matmul_source.hpp"

#include <fmt/format.h>

#include "cuda/device/sm80/config.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/types.hpp"

namespace sievemm::gpu {
namespace {

using kernels::Config;
using kernels::Type;

std::string spelled(Type type) { return fmt::format("sievemm::kernels::Type::{}", name(host_type(type))); }

std::string_view ptx_name(Type type) { return type == Type::f32 ? "tf32" : name(host_type(type)); }

/// The accumulators in an asm statement: in its text, and in its list of outputs.
struct AccumulatorOperands {
  explicit AccumulatorOperands(int tokens) : count(tokens / 2) {
    for (int i = 0; i < count; ++i) {
      numbers += fmt::format("{}%{}", i > 0 ? ", " : "", i);
      outputs += fmt::format("{}\"+r\"(acc[{}].{})", i > 0 ? ", " : "", i / 4, "xyzw"[i % 4]);
    }
  }

  int count;
  std::string numbers;
  std::string outputs;
};

std::string wgmma(const Config& config, int tokens) {
  const Type w = config.operands.w;
  const Type x = config.operands.x;
  const bool in_registers = config.operands.is_in_registers();
  const bool sparse = config.operands.is_sparse();
  const AccumulatorOperands acc(tokens);
  const auto input = [&](int number) { return fmt::format("%{}", acc.count + number); };
  // Floats can be negated, and 16-bit ones in shared memory transposed. We do neither.
  const char* transposes = in_registers ? ", 0" : ", 0, 0";
  const std::string modifiers = fmt::format("{}{}", w == Type::s8 ? "" : ", 1, 1", bytes_of(w) == 2 ? transposes : "");
  return fmt::format(
      R"(
template <>
struct sievemm::kernels::ptx::Wgmma<{w_type}, {x_type}, {tokens}> {{
  template <int kSelector = 0>
  static __device__ __forceinline__ void multiply(uint4* acc, {w_operand} w, u64 x, bool adds, u32 metadata = 0) {{
    asm volatile("{{ .reg .pred adds; setp.ne.u32 adds, {adds}, 0; "
                 "wgmma.mma_async{sp}.sync.aligned.m64n{tokens}k{columns}.{sum}.{w_ptx}.{x_ptx} "
                 "{{{numbers}}}, {w}, {x}, {metadata}adds{modifiers}; }}"
                 : {outputs}
                 : "l"(x), "r"(u32{{adds}}), "r"(metadata), "n"(kSelector), {w_inputs});
  }}
}};
)",
      fmt::arg("sp", sparse ? ".sp" : ""), fmt::arg("w_type", spelled(w)), fmt::arg("x_type", spelled(x)),
      fmt::arg("w_ptx", ptx_name(w)), fmt::arg("x_ptx", ptx_name(x)), fmt::arg("sum", w == Type::s8 ? "s32" : "f32"),
      fmt::arg("tokens", tokens), fmt::arg("columns", config.operands.fragment_columns()),
      fmt::arg("numbers", acc.numbers), fmt::arg("outputs", acc.outputs), fmt::arg("modifiers", modifiers),
      fmt::arg("x", input(0)), fmt::arg("adds", input(1)),
      fmt::arg("metadata", sparse ? fmt::format("{}, {}, ", input(2), input(3)) : ""),
      fmt::arg("w_operand", in_registers ? "uint4" : "u64"),
      fmt::arg("w",
               in_registers ? fmt::format("{{{}, {}, {}, {}}}", input(4), input(5), input(6), input(7)) : input(4)),
      fmt::arg("w_inputs", in_registers ? R"("r"(w.x), "r"(w.y), "r"(w.z), "r"(w.w))" : R"("l"(w))"));
}

std::string wgmma_of_each_width(const Config& config) {
  std::string text;
  for (int tokens = config.width_step(); tokens <= config.tokens; tokens += config.width_step())
    text += wgmma(config, tokens);
  return text;
}

std::string spelled(kernels::Extents shape) { return fmt::format("{{{}, {}, {}}}", shape.m, shape.n, shape.k); }

// The bindings stop compiling when a struct gains a field, and the names stop a kernel's when the fields change places.

std::string spelled(const kernels::Quantization& quantization) {
  const auto& [code, scales, scale_type, group, rows_share_scale, has_zero_points] = quantization;
  return fmt::format(
      "{{.code = sievemm::kernels::Code{{{}}}, .scales = sievemm::kernels::Scales{{{}}}, .scale_type = {}, .group = "
      "{}, .rows_share_scale = {}, .has_zero_points = {}}}",
      static_cast<int>(code), static_cast<int>(scales), spelled(scale_type), group, rows_share_scale, has_zero_points);
}

std::string spelled(const Config& config) {
  const auto& [operands, rows, tokens, columns, stage_columns, stages, blocks_per_sm, cluster_reduction, column_groups,
               warpgroup_tiles, multicast_ctas, staged_tokens, warp, instruction, grouped] = config;
  return fmt::format(
      "sievemm::kernels::Config{{.operands = {}, .rows = {}, .tokens = {}, .columns = {}, .stage_columns = {}, "
      ".stages = {}, .blocks_per_sm = {}, .cluster_reduction = {}, .column_groups = {}, .warpgroup_tiles = {}, "
      ".multicast_ctas = {}, .staged_tokens = {}, .warp = {}, .instruction = {}, .grouped = {}}}",
      gpu::spelled(operands), rows, tokens, columns, stage_columns, stages, blocks_per_sm, cluster_reduction,
      column_groups, warpgroup_tiles, multicast_ctas, staged_tokens, spelled(warp), spelled(instruction), grouped);
}

}  // namespace

std::string spelled(const kernels::Operands& operands) {
  const auto& [layout, w, x, promotes, full_f32, quantization] = operands;
  return fmt::format("{{.layout = sievemm::Layout::{}, .w = {}, .x = {}, .promotes = {}, .full_f32 = {}{}}}",
                     ops_of(layout).folder, spelled(w), spelled(x), promotes, full_f32,
                     operands.is_quantized() ? ", .quantization = " + spelled(quantization) : "");
}

KernelSource matmul_source(const Config& config) {
  const std::string_view folder = ops_of(config.operands.layout, config.operands.quantization).folder;
  const bool is_sm80 = config.is_sm80();
  return {fmt::format("cuda/layouts/{}/{}.cuh", folder, is_sm80 ? "sm80" : "sm90"),
          fmt::format("sievemm::kernels::{}_matmul<{}>", is_sm80 ? "sm80" : folder, spelled(config)),
          is_sm80 ? "" : wgmma_of_each_width(config)};
}

int shared_bytes_of(const Config& config, bool alone) {
  if (config.is_sm80()) return kernels::Sm80Config{config}.shared_bytes();
  return config.shared_bytes() + (alone && config.blocks_per_sm > 1 ? 1024 : 0);
}

}  // namespace sievemm::gpu
