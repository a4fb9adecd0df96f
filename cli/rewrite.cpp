#include "rewrite.hpp"

#include <filesystem>

#include "core/fail.hpp"

namespace sievemm::cli {
namespace {

/// A packed matrix stays packed.
void pass_through(const std::string& tensor_name, const StoredTensor& tensor, FileWriter& output) {
  const auto* matrix = std::get_if<Matrix>(&tensor);
  if (matrix == nullptr) {
    output.add(tensor_name, std::get<ConstTensor>(tensor));
  } else if (const auto* dense = std::get_if<DenseForm>(&matrix->form())) {
    output.add(tensor_name, dense->values);
  } else {
    output.add_packed(tensor_name, *matrix);
  }
}

}  // namespace

void require_distinct(const std::string& output, const std::string& input) {
  if (std::error_code missing; std::filesystem::equivalent(output, input, missing)) {
    refuse("{}: The output would replace the input {}. Choose another name.", output, input);
  }
}

std::vector<Option> Rewrite::options() {
  std::vector<Option> all = chooser_.options();
  all.push_back(required({"-o,--output", "FILE", "The file to write; its extension names the format", into(output_)}));
  return all;
}

Status Rewrite::run(Report& report) {
  check_options();
  const FileReader input = chooser_.open(report);
  require_distinct(output_, input.path());
  const std::vector<std::string> names = input.names();

  FileWriter output(output_, input.metadata());
  std::vector<Listed> rows;
  rows.reserve(names.size());  // rewrite() may keep a reference to its row
  for (const std::string& tensor_name : names) {
    const StoredTensor tensor = input.read(tensor_name);
    if (const Matrix* matrix = chooser_.choose(tensor_name, tensor, taken())) {
      require_fit(*matrix, fmt::format("{}: {}", input.path(), tensor_name));
      rewrite(*matrix, output, rows.emplace_back(Listed{tensor_name, {}}));
    } else {
      pass_through(tensor_name, tensor, output);
    }
  }
  if (needs_a_matrix()) chooser_.require_some(input, report);
  const std::int64_t bytes = output.commit();
  report_tensors(rows, Written{output_, bytes}, report);
  return Status::success;
}

}  // namespace sievemm::cli
