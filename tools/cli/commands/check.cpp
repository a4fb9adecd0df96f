#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/output/progress.hpp"
#include "cli/tensors/chooser.hpp"
#include "cli/threads.hpp"
#include "sievemm/pattern.hpp"

namespace sievemm::cli {
namespace {

struct Checked {
  std::string name;
  PatternCheck result;
};

/// The keys that one matrix and a whole file have alike.
Json totals(const std::vector<Checked>& matrices) {
  std::int64_t violations = 0;
  std::int64_t groups = 0;
  Json first = Json::array();
  for (const auto& [tensor_name, result] : matrices) {
    violations += result.violations;
    groups += result.groups;
    for (const Violation& group : result.first) {
      if (first.size() == PatternCheck::kListed) break;
      first.push_back(
          {{"tensor", tensor_name}, {"row", group.row}, {"column", group.column}, {"nonzeros", group.nonzeros}});
    }
  }
  return {{"ok", violations == 0}, {"violations", violations}, {"groups", groups}, {"first", first}};
}

class Check final : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = chooser_.options();
    all.push_back({"--pattern", "2:4|1:2", "The pattern to look for; 2:4 unless given", into(pattern_, parse_pattern)});
    all.push_back(threads_option());
    return all;
  }

  Status run(Report& report) override {
    const Source input = chooser_.open(report);
    const std::vector<Checked> matrices = check_chosen(input);
    chooser_.require_some(input, report);

    Json object = totals(matrices);
    object["pattern"] = name(pattern_);
    int failed = 0;
    for (const Checked& matrix : matrices) {
      report.print_line(fmt::format("{} {}", input.subject(matrix.name), to_string(matrix.result)));
      Json entry = {{"name", matrix.name}};
      entry.update(totals({matrix}));
      object["tensors"].push_back(entry);
      failed += matrix.result.ok() ? 0 : 1;
    }
    if (matrices.size() > 1) {
      report.print_line(fmt::format("{}: {} of {} matrices are {}.", input.path(), matrices.size() - failed,
                                    matrices.size(), name(pattern_)));
    }
    report.set_json(object);
    return failed == 0 ? Status::success : Status::negative_verdict;
  }

 private:
  std::vector<Checked> check_chosen(const Source& input) {
    const std::vector<std::string> names = input.names();
    Progress progress("Checking", names.size());
    std::vector<Checked> matrices;
    for (const std::string& tensor_name : names) {
      progress.step(tensor_name);
      const StoredTensor tensor = input.read(tensor_name);
      if (chooser_.takes(input, tensor_name, tensor, Taken::experts)) {
        matrices.push_back({tensor_name, input.check(tensor_name, tensor, pattern_)});
      }
    }
    return matrices;
  }

  Chooser chooser_;
  Pattern pattern_ = Pattern::two_of_four;
};

}  // namespace

std::unique_ptr<Command> check_command() { return std::make_unique<Check>(); }

}  // namespace sievemm::cli
