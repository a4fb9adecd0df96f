#include "bench/report/baseline.hpp"

#include <algorithm>
#include <cmath>

#include "bench/report/json.hpp"
#include "core/context.hpp"
#include "io/json_text.hpp"
#include "io/mapped_file.hpp"

namespace sievemm::bench {
namespace {

// Two runs differ by more than the turns of one: their memory lies elsewhere, and a CPU has other work.
constexpr double kGpuMargin = 0.02;
constexpr double kCpuMargin = 0.10;
constexpr double kUnknownSpread = 0.25;

constexpr std::string_view kRemedy = "Give a file that `sievemm bench --json > FILE` wrote.";

/// What a row is a time of. The layout and the kernel are left out, as they are what a change changes.
std::string case_of(const io::Json& record) {
  std::string text;
  for (const char* key : {"provider", "operation", "m", "k", "n", "dtype", "out_dtype", "sparsity", "weights", "terms",
                          "fast_accumulation", "weight_format", "group", "zero_points"}) {
    const auto value = record.find(key);
    if (value == record.end() || value->is_null()) {
      text += '\n';
    } else if (value->is_structured()) {
      refuse("The '{}' of a result is a list or an object. {}", key, kRemedy);
    } else if (value->is_number()) {
      text += fmt::format("{:.10g}\n", value->get<double>());
    } else {
      text += value->dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
    }
  }
  return text;
}

template <class T>
std::optional<T> optional_at(const io::Json& record, const char* key) {
  const auto value = record.find(key);
  return value == record.end() || value->is_null() ? std::nullopt : std::optional(value->get<T>());
}

std::optional<Timing> timing_in(const io::Json& record) {
  if (record.at("us").is_null()) return std::nullopt;
  Timing timing{record.at("us").get<double>(), {.spread = optional_at<double>(record, "spread")}};
  if (timing.us <= 0 || timing.sampling.spread.value_or(0) < 0) {
    refuse("A result's 'us' is not above 0, or its 'spread' is below 0. {}", kRemedy);
  }
  if (const auto megahertz = optional_at<int>(record, "clock_mhz"); megahertz && *megahertz > 0) {
    timing.sampling.clock = GpuClock{*megahertz};
  }
  return timing;
}

io::Json parse_report(const io::MappedFile& file) {
  try {
    return io::parse_python_object(file.bytes());
  } catch (const InputError& error) {
    refuse("{} {}", error.what(), kRemedy);
  }
}

}  // namespace

Change judge_change(const Timing& earlier, const Timing& later, Device device) {
  const Sampling& before = earlier.sampling;
  const Sampling& after = later.sampling;
  double noise = (device.is_cuda() ? kGpuMargin : kCpuMargin) + before.spread.value_or(kUnknownSpread) +
                 after.spread.value_or(kUnknownSpread);
  if (before.clock && after.clock) noise += std::abs(1.0 * after.clock->megahertz / before.clock->megahertz - 1);
  if (earlier.us > later.us * (1 + noise)) return Change::faster;
  return later.us > earlier.us * (1 + noise) ? Change::slower : Change::undecided;
}

Baseline::Baseline(const std::string& path) {
  about(path, [&] {
    try {
      read(path);
    } catch (const Json::exception& error) {
      const std::string_view what = error.what();
      refuse("It is not a report of the benchmark: {}. {}", what.substr(what.find(' ') + 1), kRemedy);
    }
  });
}

void Baseline::read(const std::string& path) {
  const io::Json report = parse_report(io::MappedFile(path));
  device_name_ = optional_at<std::string>(report, "device_name").value_or("");
  for (const io::Json& record : report.at("results")) {
    if (const std::optional<Timing> timing = timing_in(record)) {
      results_[case_of(record)].push_back({*timing, optional_at<std::string>(record, "layout").value_or(""),
                                           optional_at<std::string>(record, "kernel").value_or("")});
    }
  }
  if (results_.empty()) refuse("It has no result with a time. {}", kRemedy);
}

std::optional<Comparison> Baseline::compare(const Report& report, const Row& row) const {
  const auto found = results_.find(case_of(to_json(report, row)));
  if (!row.us || found == results_.end()) return std::nullopt;
  const Result& nearest = *std::ranges::max_element(found->second, {}, [&](const Result& result) {
    return std::pair(result.layout == row.layout, result.kernel == row.kernel);
  });
  return Comparison{nearest.timing.us, judge_change(nearest.timing, {*row.us, row.sampling}, report.device)};
}

}  // namespace sievemm::bench
