#include <nlohmann/json.hpp>

#include "cli/output/progress.hpp"
#include "cli/tensors/advice.hpp"
#include "cli/tensors/source.hpp"

namespace sievemm::cli {
namespace {

class Inspect final : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = {
        required({"PATH", "PATH[:NAME]", "A file or a checkpoint folder, or one tensor of it", into(path_)})};
    adviser_.add_options(all);
    return all;
  }

  Status run(Report& report) override {
    adviser_.settle();
    const Source file(path_);
    Table table(joined(listing_columns(), adviser_.columns()));
    Json tensors = Json::array();
    std::optional<Progress> progress(std::in_place, "Reading", file.names().size());
    for (const std::string& tensor_name : file.names()) {
      progress->step(tensor_name);
      const StoredTensor tensor = file.read(tensor_name);
      const Listed listed = file.listed(tensor_name, tensor);
      const auto* matrix = std::get_if<Matrix>(&tensor);
      const std::optional<Advice> advice =
          adviser_.advise(matrix != nullptr ? file.oriented(tensor_name, *matrix) : tensor);
      table.add_row(joined(to_cells(listed), adviser_.cells(advice)));
      tensors.push_back(to_json(listed));
      tensors.back()["estimate"] = advice ? to_json(*advice) : Json();
    }
    progress.reset();
    report.print(table.text() + adviser_.legend());
    report.set_json({{"tensors", tensors}, {"estimated_for", adviser_.target()}});
    return Status::success;
  }

 private:
  template <class T>
  static std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  std::string path_;
  Adviser adviser_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace sievemm::cli
