#include "tune/timings.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "api/support.hpp"
#include "bench/report/json.hpp"
#include "core/fail.hpp"
#include "core/numbers.hpp"
#include "core/parallel.hpp"
#include "cuda/jit/target.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/plan/quantization.hpp"
#include "io/contents.hpp"
#include "io/json_text.hpp"
#include "sievemm/cpu.hpp"
#include "tune/cold_layer.hpp"

namespace sievemm::tune {
namespace {

struct TimedShape {
  DType dtype;
  std::int64_t m;
  std::int64_t k;
  std::optional<QuantizeOptions> quantization = {};
};

/// From too few rows for the SMs to many waves. Promoted fp8 stands for the 8-bit types, and nvfp4 for the formats that
/// take longest to convert.
constexpr std::array kTimedShapes = std::to_array<TimedShape>({{DType::f16, 1024, 4096},
                                                               {DType::f16, 4096, 4096},
                                                               {DType::f16, 6144, 4096},
                                                               {DType::f16, 4096, 14336},
                                                               {DType::f16, 28672, 4096},
                                                               {DType::e4m3, 4096, 4096},
                                                               {DType::e4m3, 14336, 4096},
                                                               {DType::f16, 1024, 4096, {{WeightFormat::int4}}},
                                                               {DType::f16, 4096, 4096, {{WeightFormat::int4}}},
                                                               {DType::f16, 14336, 4096, {{WeightFormat::int4}}},
                                                               {DType::f16, 4096, 14336, {{WeightFormat::int4}}},
                                                               {DType::bf16, 6144, 4096, {{WeightFormat::nvfp4}}},
                                                               {DType::f16, 4096, 4096, {{WeightFormat::int8}}},
                                                               {DType::f16, 14336, 4096, {{WeightFormat::int8}}},
                                                               {DType::f16, 4096, 14336, {{WeightFormat::int8}}}});
constexpr std::array<std::int64_t, 7> kTimedTokens = {8, 16, 32, 64, 128, 256, 2048};
constexpr int kTimedTurns = 3;

/// In a file, which keeps each estimate quick.
constexpr double kMaxTimedSide = 1 << 16;

std::vector<gpu::Way> hopeful_ways(const gpu::GpuWeight& weight, std::int64_t tokens) {
  std::vector<gpu::Way> ways = weight.ways(tokens);
  const double limit = kHopeless * ways.front().estimate.us;
  std::erase_if(ways, [&](const gpu::Way& way) { return way.estimate.us > limit; });
  return ways;
}

void time_ways(const ColdLayer& layer, bench::Timer& timer, Timed& timed) {
  const std::vector<gpu::Way> ways = hopeful_ways(layer.weight(), timed.tokens);
  std::vector<ColdLayer::Load> kernels(ways.size());
  std::ranges::transform(ways, kernels.begin(), &gpu::Way::load);
  std::vector<bench::Entry> entries = layer.entries(timed.tokens, kernels);
  bench::race(entries, timer, kTimedTurns);
  for (std::size_t i = 0; i < ways.size(); ++i) {
    if (!entries[i].row.us) {
      fail("{} gave a wrong result for {}x{} by {} tokens. Fix that kernel first.", ways[i].estimate.name,
           timed.problem.rows, timed.problem.columns, timed.tokens);
    }
    timed.us[ways[i].estimate.name] = std::round(*entries[i].row.us * 100) / 100;
  }
}

/// Side by side, for all the token counts.
void compile_ways(const gpu::GpuWeight& weight) {
  std::vector<gpu::Way> all;
  for (const std::int64_t tokens : kTimedTokens)
    std::ranges::move(hopeful_ways(weight, tokens), std::back_inserter(all));
  for_each_in_parallel(all, cpu_info().threads, [&](const gpu::Way& way) { way.load(weight); });
}

double number_in(const bench::Json& object, const std::string& key, double lowest, double highest) {
  const auto value = object.at(key).get<double>();
  if (value >= lowest && value <= highest) return value;
  refuse("'{}' is {}, and must be from {} to {}.", io::excerpt(key), value, lowest, highest);
}

Timed parse_timed(const bench::Json& line) {
  const auto size = [&](const char* key) { return std::llround(number_in(line, key, 1, kMaxTimedSide)); };
  Timed timed{.layout = parse_layout(line.at("layout").get<std::string>()),
              .problem = {.rows = size("m"),
                          .columns = size("k"),
                          .density = number_in(line, "density", 0, 1),
                          .violating_share = number_in(line, "strays", 0, 1),
                          .dtype = operand_type(parse_dtype(line.at("dtype").get<std::string>())),
                          .gpu = {.name = line.at("gpu").get<std::string>(),
                                  .target = {},
                                  .multiprocessors = static_cast<int>(number_in(line, "sms", 16, 1024)),
                                  .peak_bytes_per_us = number_in(line, "bytes_per_us", 1, 1e9)}},
              .tokens = size("n")};
  if (timed.layout == Layout::automatic) refuse("The layout auto has no rates.");
  std::optional<QuantizeOptions> quantization;
  if (line.contains("weight_format")) quantization = {parse_weight_format(line["weight_format"].get<std::string>())};
  const std::string why = why_unsupported(cuda(), timed.problem.dtype, timed.layout, Precision::standard, quantization);
  if (!why.empty()) throw InputError(why);
  timed.problem.quantization = gpu::quantization_of(quantization, timed.problem.dtype);
  for (const auto& way : line.at("us").items()) timed.us[way.key()] = number_in(line["us"], way.key(), 0.01, 1e9);
  return timed;
}

}  // namespace

void time_layout(Layout layout, Device device, bench::Timer& timer, const std::function<void(const Timed&)>& report) {
  const plan::Gpu gpu = gpu::gpu_of(device);
  if (!gpu.target.is_hopper()) {
    refuse("The rates are Hopper's, and {} plans for sm_{}. Time them on an H100, without SIEVEMM_ARCH.", name(device),
           gpu.target.compute_capability);
  }
  for (const gpu::Mask& mask : gpu::ops_of(layout).typical_masks) {
    for (const auto& [dtype, m, k, quantization] : kTimedShapes) {
      if (!why_unsupported(device, dtype, layout, Precision::standard, quantization).empty()) continue;
      bench::Sweep sweep;
      sweep.device = device;
      sweep.types = {dtype, output_types(dtype).front()};
      sweep.quantization = quantization;
      bench::Layer layer{.m = m, .k = k, .sparsity = mask.sparsity, .strays = mask.strays};
      if (mask.is_two_of_four) layer.pattern = Pattern::two_of_four;
      const ColdLayer cold(layer, {layer, sweep}, layout, sweep);
      compile_ways(cold.weight());
      for (const std::int64_t tokens : kTimedTokens) {
        Timed timed{layout, {1, m, k, 1 - mask.sparsity, mask.strays, dtype}, tokens};
        timed.problem.gpu = gpu;
        timed.problem.quantization = gpu::quantization_of(quantization, dtype);
        time_ways(cold, timer, timed);
        report(timed);
      }
    }
  }
}

std::string timings_text(std::span<const Timed> timings) {
  std::string text;
  for (const auto& [layout, problem, tokens, us] : timings) {
    bench::Json line = {{"layout", name(layout)},
                        {"dtype", name(problem.dtype)},
                        {"m", problem.rows},
                        {"k", problem.columns},
                        {"n", tokens},
                        {"density", problem.density},
                        {"strays", problem.violating_share},
                        {"gpu", problem.gpu.name},
                        {"sms", problem.gpu.multiprocessors},
                        {"bytes_per_us", problem.gpu.peak_bytes_per_us},
                        {"us", us}};
    if (problem.operands(layout).is_quantized())
      line["weight_format"] = name(gpu::options_of(problem.quantization).format);
    text += line.dump() + '\n';
  }
  return text;
}

std::vector<Timed> parse_timings(std::string_view text) {
  std::vector<Timed> timings;
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    if (trim(line).empty()) continue;
    const auto refuse_line = [&](std::string_view why) {
      refuse("Line {} is no timing of `sievemm fit`. {} Correct it, or time the kernels again.", number, why);
    };
    try {
      io::require_shallow(line, 2, "It");
      timings.push_back(parse_timed(bench::Json::parse(line)));
    } catch (const bench::Json::exception& error) {
      refuse_line(std::string(error.what()) + ".");
    } catch (const InputError& error) {
      refuse_line(error.what());
    }
  }
  return timings;
}

}  // namespace sievemm::tune
