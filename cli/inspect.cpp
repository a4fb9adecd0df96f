#include "command.hpp"
#include "listing.hpp"

namespace sievemm::cli {
namespace {

class Inspect final : public Command {
 public:
  std::vector<Option> options() override {
    return {required({"PATH", "FILE[:NAME]", "A file, or one tensor of it", into(path_)})};
  }

  Status run(Report& report) override {
    const FileReader file(path_);
    std::vector<Listed> tensors;
    for (const std::string& tensor_name : file.names())
      tensors.push_back(describe(tensor_name, file.read(tensor_name)));
    report_tensors(tensors, std::nullopt, report);
    return Status::success;
  }

 private:
  std::string path_;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace sievemm::cli
