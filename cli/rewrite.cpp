#include "rewrite.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "core/context.hpp"
#include "sparsity/elements.hpp"

namespace sievemm::cli {
namespace {

bool matches(const std::string& pattern, const std::string& tensor_name) {
  return pattern == tensor_name || fnmatch(pattern.c_str(), tensor_name.c_str(), 0) == 0;
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& tensor_name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches(pattern, tensor_name); });
}

Option::Setter append_to(std::vector<std::string>& patterns) {
  return [&patterns](const std::string& pattern) { patterns.push_back(pattern); };
}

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

[[noreturn]] void refuse_no_matrix(const FileReader& input) {
  if (input.names().size() == 1) input.read_matrix(input.only_name());  // says so if its rank is at fault
  refuse(
      "{}: No matrix of real numbers is chosen. `sievemm inspect` lists the tensors, and --include and --exclude "
      "choose among them.",
      input.path());
}

}  // namespace

void require_distinct(const std::string& output, const std::string& input) {
  if (std::error_code missing; std::filesystem::equivalent(output, input, missing)) {
    refuse("{}: The output would replace the input {}. Choose another name.", output, input);
  }
}

std::vector<Option> Rewrite::options() {
  return {required({"W", "FILE[:NAME]", "A matrix, or a whole file of tensors", into(input_)}),
          required({"-o,--output", "FILE", "The file to write; its extension names the format", into(output_)}),
          repeatable({"--include", "GLOB", "Change only matrices with such a name, as in '*.mlp.*'; may be repeated",
                      append_to(include_)}),
          repeatable(
              {"--exclude", "GLOB", "Copy tensors with such a name unchanged; may be repeated", append_to(exclude_)})};
}

bool Rewrite::chosen(const std::string& tensor_name, const StoredTensor& tensor, bool alone) const {
  const auto* matrix = std::get_if<Matrix>(&tensor);
  if (matrix == nullptr || !is_numeric(matrix->dtype()) || matches_any(exclude_, tensor_name)) return false;
  return include_.empty() ? alone || chosen_by_default(*matrix) : matches_any(include_, tensor_name);
}

void Rewrite::check_patterns(const FileReader& input, const Report& report) const {
  const std::vector<std::string> names = input.names();
  const auto is_used = [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& tensor_name) { return matches(pattern, tensor_name); });
  };
  constexpr std::string_view kRule = "A pattern matches the whole name, and * stands for any text.";
  for (const std::string& pattern : include_) {
    if (!is_used(pattern)) refuse("{}: --include '{}' matches no tensor. {}", input.path(), pattern, kRule);
  }
  // Only a note, so that one list of exclusions serves every shard of a model.
  for (const std::string& pattern : exclude_) {
    if (!is_used(pattern))
      report.note(fmt::format("{}: --exclude '{}' matches no tensor. {}", input.path(), pattern, kRule));
  }
}

Status Rewrite::run(Report& report) {
  const FileReader input(input_);
  require_distinct(output_, input.path());
  check_patterns(input, report);
  const std::vector<std::string> names = input.names();

  FileWriter output(output_, input.metadata());
  std::vector<Listed> rows;
  rows.reserve(names.size());  // rewrite() may keep a reference to its row
  for (const std::string& tensor_name : names) {
    const StoredTensor tensor = input.read(tensor_name);
    if (chosen(tensor_name, tensor, names.size() == 1)) {
      rewrite(std::get<Matrix>(tensor), output, rows.emplace_back(Listed{tensor_name, {}}));
    } else {
      pass_through(tensor_name, tensor, output);
    }
  }
  if (rows.empty() && needs_a_matrix()) refuse_no_matrix(input);
  const std::int64_t bytes = output.commit();
  report_tensors(rows, Written{output_, bytes}, report);
  return Status::success;
}

}  // namespace sievemm::cli
