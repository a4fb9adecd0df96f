#include "tune/fit.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/command.hpp"
#include "cli/output/progress.hpp"
#include "cli/output/report_files.hpp"
#include "cli/output/table.hpp"
#include "cli/parse.hpp"
#include "cli/placement.hpp"
#include "core/context.hpp"
#include "core/fail.hpp"
#include "cuda/layouts/ops.hpp"
#include "io/mapped_file.hpp"

namespace sievemm::cli {
namespace {

Json score_json(const tune::Score& score) {
  return {{"regret", std::expm1(score.regret)},
          {"way_error", std::expm1(score.way_error)},
          {"auto_error", std::expm1(score.auto_error)}};
}

class Fit final : public Command {
 public:
  std::vector<Option> options() override {
    return {
        {"--layout", "LIST", "The layouts to fit, such as bitmap,2:4; all unless given",
         into(named_, list_of(parse_layout))},
        {"--device", "cuda[:N]", "The GPU to time on; the first unless given", into(device_, parse_gpu)},
        {"--save", "FILE", "Keep the timings in this file", into(save_)},
        {"--from", "FILE", "Take the timings from such a file, which needs no GPU", into(from_)},
        flag("--check", "Only say how well the present rates do", only_checks_),
        {"--write", "FOLDER", "Put the new rates into the source, whose src/cuda/layouts this is", into(source_)},
    };
  }

  Status run(Report& report) override {
    if (from_ && save_) refuse("--from times nothing, so --save has nothing to keep. Drop one of them.");
    if (only_checks_ && source_) refuse("--check fits nothing, so --write has nothing to write. Drop one of them.");
    ReportFiles sources(from_ ? std::vector{*from_} : std::vector<std::string>());
    for (const gpu::LayoutOps* ops : wanted()) {
      if (source_) add_source(*ops, sources);
    }
    const std::vector<tune::Timed> timings = from_ ? read_timings() : take_timings();
    Table table({{"layout"}, {"products", Align::right}, {"choice over best"}, {"error of a way"}, {"error for auto"}});
    Json layouts = Json::array();
    for (const gpu::LayoutOps* ops : wanted()) layouts.push_back(fit(*ops, timings, table));
    report.print(table.text() + changes_);
    report.set_json({{"layouts", layouts}});
    sources.save();
    return Status::success;
  }

 private:
  std::vector<const gpu::LayoutOps*> wanted() const {
    const auto is_named = [&](Layout layout) { return std::ranges::count(named_, layout) > 0; };
    std::vector<const gpu::LayoutOps*> all;
    for (const gpu::LayoutOps* ops : gpu::all_layouts()) {
      if (named_.empty() || is_named(Layout::automatic) || is_named(ops->layout)) all.push_back(ops);
    }
    return all;
  }

  /// A source that does not suit is refused before anything is timed.
  void add_source(const gpu::LayoutOps& ops, ReportFiles& sources) const {
    const std::string path = fmt::format("{}/{}/rates.hpp", *source_, ops.folder);
    const auto with = [path](std::span<const plan::Rate> rates) {
      return about(path, [&] { return tune::with_rates(std::string(io::MappedFile(path).bytes()), rates); });
    };
    with(ops.rates);
    sources.add(path, [this, with, layout = ops.layout] { return with(fitted_.at(layout)); });
  }

  std::vector<tune::Timed> read_timings() const {
    return about(*from_, [&] { return tune::parse_timings(io::MappedFile(*from_).bytes()); });
  }

  std::vector<tune::Timed> take_timings() const {
    std::vector<tune::Timed> timings;
    ReportFiles files({});
    if (save_) files.add(*save_, [&] { return tune::timings_text(timings); });
    require_usable(device_);
    const auto timer = bench::gpu_timer(device_);
    Progress progress("timing", wanted().size());
    for (const gpu::LayoutOps* ops : wanted()) {
      progress.step(ops->name);
      tune::time_layout(ops->layout, device_, *timer, [&](const tune::Timed& timed) {
        timings.push_back(timed);
        files.save_if_due();
      });
    }
    files.save();
    return timings;
  }

  Json fit(const gpu::LayoutOps& ops, std::span<const tune::Timed> timings, Table& table) {
    const tune::Score before = tune::score(ops.layout, timings, {});
    if (before.products == 0) {
      refuse("No timing is of a kernel that the layout {} has now. Time it again, or leave it out of --layout.",
             ops.name);
    }
    if (!only_checks_) fitted_[ops.layout] = tune::fit_rates(ops.layout, timings, fitted_);
    const tune::Score after = tune::score(ops.layout, timings, fitted_);
    const auto cell = [&](double tune::Score::* part) {
      return format_percent(std::expm1(before.*part)) +
             (only_checks_ ? "" : " -> " + format_percent(std::expm1(after.*part)));
    };
    table.add_row({std::string(ops.name), std::to_string(before.products), cell(&tune::Score::regret),
                   cell(&tune::Score::way_error), cell(&tune::Score::auto_error)});
    Json json = {{"layout", ops.name}, {"products", before.products}, {"before", score_json(before)}};
    if (only_checks_) return json;
    json["after"] = score_json(after);
    const plan::Rates rates(ops.layout, &fitted_);
    for (const auto& [rate, value] : ops.rates) {
      json["rates"][std::string(rate)] = rates[rate];
      if (rates[rate] != value)
        changes_ +=
            fmt::format("{}{} {}: {} -> {}\n", changes_.empty() ? "\n" : "", ops.name, rate, value, rates[rate]);
    }
    return json;
  }

  std::vector<Layout> named_;
  Device device_ = cuda();
  std::optional<std::string> save_;
  std::optional<std::string> from_;
  std::optional<std::string> source_;
  bool only_checks_ = false;

  plan::TrialRates fitted_;
  std::string changes_;
};

}  // namespace

std::unique_ptr<Command> fit_command() { return std::make_unique<Fit>(); }

}  // namespace sievemm::cli
