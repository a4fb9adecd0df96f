#include <nlohmann/json.hpp>

#include "bench/report/json.hpp"
#include "cli/output/report_files.hpp"
#include "cli/parse.hpp"
#include "cli/workloads/workload.hpp"
#include "core/fail.hpp"
#include "core/printable.hpp"
#include "cuda/layouts/ops.hpp"
#include "cuda/runtime/driver.hpp"
#include "tune/report.hpp"

namespace sievemm::cli {
namespace {

class Tune final : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = workload_.options();
    all.insert(all.end(),
               {
                   {"--suite", "llm|flash-llm|model|dense|dlmc",
                    "The layers of that suite of the benchmark, one by one", into(workload_.selection.suite)},
                   {"--device", "cuda[:N]", "The GPU to tune for; the first unless given", into(device_, parse_gpu)},
                   {"--layout", "auto|" + gpu::layout_names("|", true), "As for matmul", into(layout_, parse_layout)},
                   flag("--all", "Also time the candidates whose estimate is over twice the best", times_all_),
                   {"--csv", "FILE", "Write every candidate's estimate and time to this file", into(csv_)},
               });
    return all;
  }

  Status run(Report& report) override {
    if (bench::selects_preparation(workload_.selection)) {
      refuse("--suite prepare has no product to tune. Choose llm, flash-llm, model, dense or dlmc.");
    }
    if (layout_ != Layout::automatic) gpu::require_tiled(layout_);
    std::vector<tune::Result> results;
    ReportFiles files(workload_.inputs());
    if (csv_) files.add(*csv_, [&] { return tune::to_csv(results); });
    const std::vector<bench::Sweep> sweeps = workload_.sweeps({device_, layout_, {}}, report);
    const tune::Settings settings{gpu::TuningRecords(gpu::TuningRecords::default_folder()), times_all_};
    settings.records.require_writable();

    Status status = Status::success;
    const auto timer = bench::gpu_timer(device_);
    for (const bench::Sweep& sweep : sweeps) {
      tune::run(sweep, settings, *timer, [&](const tune::Result& result) {
        report.print((results.empty() ? tune::table_head() : "") + tune::table_row(result));
        for (const std::string& failure : tune::failures(result)) {
          report.note(failure);
          status = Status::negative_verdict;
        }
        results.push_back(result);
      });
    }
    conclude(results, settings.records.folder(), report);
    files.save();
    return status;
  }

 private:
  void conclude(const std::vector<tune::Result>& results, const std::string& folder, Report& report) const {
    const std::string& gpu_name = gpu::properties(device_).name;
    report.print(
        fmt::format("{}The winners for {} are saved in {}.\n", tune::table_foot(results), gpu_name, printable(folder)));
    report.set_json({{"device", name(device_)},
                     {"device_name", gpu_name},
                     {"folder", folder},
                     {"results", tune::to_json(results)},
                     {"mean_ratio", bench::or_null(tune::mean_ratio(results))}});
  }

  Workload workload_;
  Device device_ = cuda();
  Layout layout_ = Layout::automatic;
  bool times_all_ = false;
  std::optional<std::string> csv_;
};

}  // namespace

std::unique_ptr<Command> tune_command() { return std::make_unique<Tune>(); }

}  // namespace sievemm::cli
