#include "bench/bench.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "bench/report/baseline.hpp"
#include "bench/report/report.hpp"
#include "cli/interruption.hpp"
#include "cli/output/progress.hpp"
#include "cli/output/report_files.hpp"
#include "cli/parse.hpp"
#include "cli/profiler/flags.hpp"
#include "cli/workloads/bench_peers.hpp"
#include "cli/workloads/flash_llm.hpp"
#include "core/fail.hpp"
#include "sievemm/cpu.hpp"

namespace sievemm::cli {
namespace {

struct Interrupted : std::exception {};

std::int64_t parse_experts(std::string_view text) { return parse_integer(text, 1, kMaxGroups); }

std::string describe_device(const bench::Sweep& sweep) {
  if (sweep.device.is_cuda()) return cuda_info().gpus.at(sweep.device.index).name;
  return fmt::format("{}, {} thread{}", cpu_info().name, sweep.plan.threads, sweep.plan.threads == 1 ? "" : "s");
}

Status status_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const InputError&) {
    return Status::bad_input;
  } catch (const std::exception&) {
    return Status::system_failure;
  }
}

/// Also says on standard error what is amiss.
Status status_of(const std::vector<bench::Row>& rows, const Report& output) {
  const auto count = [&](std::string_view outcome) { return std::ranges::count(rows, outcome, &bench::Row::outcome); };
  if (count("wrong") + count("suspect") > 0) {
    output.note(fmt::format("Of {} results, {} are wrong and {} suspect. They have no time.", rows.size(),
                            count("wrong"), count("suspect")));
  }
  const auto has_failed = [](const bench::Row& row) { return row.failure != nullptr; };
  const auto failed = std::ranges::find_if(rows, has_failed);
  if (failed != rows.end()) {
    output.note(fmt::format("{} of the cases could not run. The first: {}", std::ranges::count_if(rows, has_failed),
                            failed->why_not_run));
  }
  if (count("wrong") > 0) return Status::negative_verdict;
  return failed != rows.end() ? status_of(failed->failure) : Status::success;
}

class Bench final : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = workload_.options();
    all.insert(
        all.end(),
        {
            repeatable({"CASE", "M K N SPARSITY SPLITK", "Flash-LLM's five arguments, with the sparsity in percent",
                        [this](const std::string& word) { take_word(word); }}),
            {"--suite", "llm|flash-llm|model|experts|dense|dlmc|prepare",
             "Layers of Llama 3 or OPT, or a block of Llama 3 in a row; the experts of Qwen3 and Mixtral; cubes, whose "
             "sides --m may list; the .smtx "
             "masks in the folder --weights; or pruning, checking and packing",
             into(workload_.selection.suite)},
            flag("--with-uniform", "Also time a uniform mask as sparse as --weights", workload_.selection.with_uniform),
            {"--experts", "COUNT", "Time a grouped product of so many matrices",
             into(workload_.selection.experts, parse_experts)},
            {"--top", "COUNT", "The experts that each of its tokens goes to",
             into(workload_.selection.top, parse_experts)},
            {"--peers", "LIST", "What to compare with: auto, none, cublaslt, cusparselt, cusparse or openblas",
             into(peers_, list_of(parse_peer))},
            {"--compare", "OLD.json", "Mark each row faster or slower than in an earlier run's --json", into(compare_)},
            {"--csv", "FILE", "Also write the results to this file", into(csv_)},
            {"--html", "FILE", "Also write a page with charts", into(html_)},
        });
    placement_.add_options(all);
    profiler_.add_options(all);
    return all;
  }

  Status run(Report& output) override {
    read_flash_llm_arguments(words_, workload_, placement_);
    if (compare_) baseline_.emplace(*compare_);
    ReportFiles files = report_files();
    const std::vector<bench::Sweep> sweeps = with_peers(profiler_.sweeps(workload_, placement_, output, report_.notes));
    const Interruption interruption;
    const bool finished = measure(sweeps, files, output);
    if (finished && report_.rows.empty()) {
      refuse(
          "--kernels matches no kernel of these cases. A name is the provider, the type and what the table calls the "
          "kernel, as in 'sievemm f16 bitmap'.");
    }
    output.print(bench::table_foot(report_));
    output.set_json(bench::to_json(report_));
    if (!report_.rows.empty()) save(files, output);
    const Status status = status_of(report_.rows, output);
    return !Interruption::take() && finished ? status : Status::interrupted;
  }

 private:
  /// A line pasted from CUTLASS's profiler may bring its label and its backslashes.
  void take_word(const std::string& word) {
    if (const std::string_view text = trim(word); !text.empty() && text != "Arguments:" && text != "\\")
      words_.push_back(word);
  }

  ReportFiles report_files() {
    std::vector<std::string> inputs = workload_.inputs();
    if (compare_) inputs.push_back(*compare_);
    ReportFiles files(inputs);
    for (const std::optional<std::string>& path : {csv_, profiler_.csv_path()}) {
      if (path) files.add(*path, [this] { return bench::to_csv(report_); });
    }
    if (html_) files.add(*html_, [this] { return bench::to_html(report_); });
    return files;
  }

  std::vector<bench::Sweep> with_peers(std::vector<bench::Sweep> sweeps) {
    std::vector<std::string> chosen = peers_.value_or(profiler_.peers().value_or(std::vector<std::string>{"auto"}));
    if (bench::selects_preparation(workload_.selection)) {
      if (chosen != std::vector<std::string>{"auto"} && chosen != std::vector<std::string>{"none"}) {
        refuse("--suite prepare has no peers. Leave out --peers.");
      }
      chosen.clear();
    }
    for (const bench::Sweep& sweep : sweeps) bench::require_room(sweep);
    give_peers(chosen, sweeps, report_.notes);
    return sweeps;
  }

  std::unique_ptr<bench::Timer> start_report(const bench::Sweep& sweep) {
    const int warm_up = profiler_.warm_up_launches();
    auto timer = sweep.device.is_cuda() ? bench::gpu_timer(sweep.device, warm_up)
                                        : bench::cpu_timer(sweep.plan.threads, warm_up);
    report_.device = sweep.device;
    report_.device_name = describe_device(sweep);
    if (!sweep.device.is_cuda()) {
      report_.threads = sweep.plan.threads;
      report_.instruction_set = cpu_info().instruction_set;
    }
    report_.floor = timer->memory_floor();
    report_.peak = bench::compute_peak(sweep.device, sweep.plan.threads);
    report_.baseline = compare_.value_or("");
    if (baseline_ && baseline_->device_name() != report_.device_name) {
      report_.notes.push_back(
          fmt::format("{} was measured on another device: {}.", report_.baseline, baseline_->device_name()));
    }
    return timer;
  }

  /// The table's head is printed once, so a line says when the bandwidth that it names is passed.
  void follow_floor(const bench::MemoryFloor& floor, const Report& output) {
    const double gigabytes = std::round(floor.bytes_per_second / 1e9);
    if (!report_.rows.empty() && gigabytes > std::round(report_.floor.bytes_per_second / 1e9)) {
      output.print(fmt::format("Memory floor from here on: bytes at {} GB/s.\n", gigabytes));
    }
    report_.floor = floor;
  }

  /// Returns false if it was interrupted.
  bool measure(const std::vector<bench::Sweep>& sweeps, ReportFiles& files, const Report& output) {
    const auto timer = start_report(sweeps.front());
    const auto total = static_cast<std::size_t>(bench::count_cases(sweeps));
    const Progress progress("Timing", total);
    std::size_t done = 0;
    const auto take = [&](bench::Row row) {
      progress.erase();
      if (row.failure && total == 1 && report_.rows.empty()) std::rethrow_exception(row.failure);
      follow_floor(timer->memory_floor(), output);
      if (baseline_) row.comparison = baseline_->compare(report_, row);
      output.print((report_.rows.empty() ? bench::table_head(report_) : "") + bench::table_row(report_, row));
      if (row.ends_a_case()) ++done;
      report_.rows.push_back(std::move(row));
    };
    const auto announce = [&](const std::string& step) {
      if (Interruption::take()) throw Interrupted();
      if (!report_.rows.empty()) files.save_if_due();
      progress.show(done, step);
    };
    try {
      for (const bench::Sweep& sweep : sweeps) {
        if (!bench::selects_preparation(workload_.selection)) {
          bench::run(sweep, *timer, take, announce);
        } else if (sweep.device.is_cuda()) {
          bench::run_preparation(sweep, *bench::cpu_timer(sweep.plan.threads), take, announce);
        } else {
          bench::run_preparation(sweep, *timer, take, announce);
        }
      }
    } catch (const Interrupted&) {
      progress.erase();
      report_.notes.push_back(fmt::format("The run was interrupted after {} of {} cases.", done, total));
      output.note(report_.notes.back());
      return false;
    }
    report_.is_complete = true;
    return true;
  }

  void save(ReportFiles& files, const Report& output) const {
    files.save();
    if (const std::optional<std::string> path = profiler_.csv_path()) output.note(fmt::format("Wrote {}.", *path));
  }

  std::vector<std::string> words_;
  Workload workload_;
  Placement placement_;
  profiler::Flags profiler_;
  std::optional<std::vector<std::string>> peers_;
  std::optional<std::string> compare_;
  std::optional<std::string> csv_;
  std::optional<std::string> html_;
  std::optional<bench::Baseline> baseline_;
  bench::Report report_{};
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace sievemm::cli
