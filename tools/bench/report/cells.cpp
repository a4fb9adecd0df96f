#include "bench/report/cells.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/printable.hpp"

namespace sievemm::bench {
namespace {

constexpr const char* kNothing = "-";

std::string microseconds(std::optional<double> us) { return us ? fmt::format("{:.2f}", *us) : kNothing; }

std::string shape(const Report& /*report*/, const Row& row) {
  return row.operation == Operation::model ? "model" : to_string({row.problem.m, row.problem.k});
}

std::string tokens(const Report& /*report*/, const Row& row) {
  return row.is_product() ? std::to_string(row.problem.n) : std::string(name(row.operation));
}

/// Y's type too, where it differs.
std::string types(const Report& /*report*/, const Row& row) {
  const Types& both = row.problem.types;
  if (!row.is_product() || both.output == both.operands) return std::string(both.operands_name());
  return fmt::format("{}>{}", both.operands_name(), name(both.output));
}

std::string spread(const Report& /*report*/, const Row& row) {
  return row.us && row.sampling.spread ? fmt::format("{:.1f}%", 100 * *row.sampling.spread) : kNothing;
}

std::string turns_cell(const Report& /*report*/, const Row& row) {
  return row.us ? std::to_string(row.sampling.samples) : kNothing;
}

std::string clock(const Report& /*report*/, const Row& row) {
  const std::optional<GpuClock>& seen = row.sampling.clock;
  return row.us && seen ? fmt::format("{}{}", seen->throttle.empty() ? "" : "*", seen->megahertz) : kNothing;
}

std::string speedup(const Report& /*report*/, const Row& row) {
  const std::optional<double> over_fastest = row.speedup();
  return over_fastest ? ratio(*over_fastest) : kNothing;
}

std::string megabytes(const Report& /*report*/, const Row& row) {
  return row.bytes > 0 ? fmt::format("{:.2f}", static_cast<double>(row.bytes) / 1e6) : kNothing;
}

std::string bandwidth(const Report& report, const Row& row) {
  if (!row.us) return kNothing;
  return fmt::format("{:.1f} {:>3.0f}%", static_cast<double>(row.bytes) / *row.us / 1e3,
                     100 * report.floor.us(row.bytes) / *row.us);
}

std::string limit(const Report& report, const Row& row) {
  const Limit nearest = report.limit_of(row);
  return row.us ? fmt::format("{:.0f}% {:<7}", 100 * nearest.us / *row.us, nearest.name)
                : fmt::format("{:<9}", kNothing);
}

std::string change(const Report& /*report*/, const Row& row) {
  if (!row.us) return kNothing;
  if (!row.comparison) return "new";
  return fmt::format("{:<9} {}", name(row.comparison->change), ratio(row.comparison->old_us / *row.us));
}

std::string remarks(const Report& report, const Row& row) {
  std::string text = row.verification ? row.kernel : printable(row.why_not_run);
  const auto add = [&](std::string_view remark) {
    if (!remark.empty()) text += fmt::format("  [{}]", printable(remark));
  };
  if (row.provider == kOwnProvider) add(row.control ? "uniform" : row.weights);
  if (row.us && row.uniform_us) add(fmt::format("{} the uniform time", ratio(*row.us / *row.uniform_us)));
  add(describe(row.problem.terms));
  if (!row.verification) return text;
  if (const std::optional<std::int64_t> count = row.cutlass_failures) {
    add(*count == 0 ? "passes CUTLASS's rule" : fmt::format("{} elements fail CUTLASS's rule", *count));
  }
  if (const Types& both = row.problem.types; row.is_product() && is_fp8(both.operands)) {
    add(both.precision == Precision::fast_accumulation ? "fast-accumulation bound" : "standard bound");
  }
  if (!row.is_product() && row.us) {
    text += fmt::format(": {:.1f} GB/s of dense W, {} the floor", static_cast<double>(row.weight_bytes) / *row.us / 1e3,
                        ratio(*row.us / report.floor.us(row.bytes)));
  }
  return row.verified() ? text : fmt::format("{}\n  {}", text, row.verification->explanation);
}

bool on_gpu(const Report& report) { return report.device.is_cuda(); }

}  // namespace

std::string percent(double share) { return fmt::format("{:.4g}%", std::round(1e4 * share) / 100); }
std::string ratio(double speedup) { return fmt::format("{:.2f}x", speedup); }

std::vector<Column> columns_of(const Report& report) {
  std::vector<Column> columns{
      {"m x k", 11, shape},
      {"n", 6, tokens},
      {"sparsity", 8, [](const Report&, const Row& row) { return percent(row.sparsity); }},
      {"provider", -10, [](const Report&, const Row& row) { return row.provider; }},
      {"type", -9, types},
      {"us", 10, [](const Report&, const Row& row) { return microseconds(row.us); }},
      {"serial us", 9, [](const Report&, const Row& row) { return microseconds(row.us_serial); }, on_gpu},
      {"spread", 6, spread},
      {"turns", 5, turns_cell},
      {"MHz", 5, clock, on_gpu},
      {"speed-up", 8, speedup},
      {"MB", 8, megabytes},
      {"GB/s, share", 11, bandwidth, [](const Report& one) { return !on_gpu(one); }},
      {"of limit", 12, limit},
      {"verdict", -7, [](const Report&, const Row& row) { return std::string(row.outcome()); }},
      {"against old", -16, change, [](const Report& one) { return !one.baseline.empty(); }},
      {"kernel", -1, remarks},
  };
  std::erase_if(columns, [&](const Column& column) { return column.is_shown != nullptr && !column.is_shown(report); });
  return columns;
}

std::string device_line(const Report& report) {
  const std::string launch = report.floor.launch_us > 0 ? fmt::format("{} us + ", report.floor.launch_us) : "";
  const std::string vectors = report.instruction_set.empty() ? "" : ", " + report.instruction_set;
  std::string text = fmt::format("{}: {}{}. Memory floor: {}bytes at {:.0f} GB/s.", name(report.device),
                                 report.device_name, vectors, launch, report.floor.bytes_per_second / 1e9);
  if (report.peak.tensor_f16 > 0)
    return text + fmt::format(" Peak: {:.0f} TFLOP/s in f16.", report.peak.tensor_f16 / 1e12);
  return report.peak.f32 > 0 ? text + fmt::format(" Peak: {:.0f} GFLOP/s.", report.peak.f32 / 1e9) : text;
}

}  // namespace sievemm::bench
