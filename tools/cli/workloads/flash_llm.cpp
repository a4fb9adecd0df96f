#include "cli/workloads/flash_llm.hpp"

#include "cli/parse.hpp"
#include "core/context.hpp"

namespace sievemm::cli {
namespace {

double parse_percentage(std::string_view text) {
  const bool has_sign = text.ends_with('%');
  const std::optional<double> number = parse_number<double>(text.substr(0, text.size() - (has_sign ? 1 : 0)));
  const bool is_in_range = number && *number >= 0 && *number <= 100;
  if (!is_in_range) refuse("'{}' is not a percentage from 0 to 100, such as 70.", text);
  if (!has_sign && *number > 0 && *number < 1) {
    refuse("It is in percent, and {} looks like a fraction. Write {:g}, or {}% if that is meant.", text, 100 * *number,
           text);
  }
  return parse_sparsity(fmt::format("{:f}%", *number));
}

}  // namespace

void read_flash_llm_arguments(const std::vector<std::string>& words, Workload& workload, Placement& placement) {
  if (words.empty()) return;
  if (words.size() != 5) {
    refuse(
        "Beside its flags it takes only five numbers, M K N SPARSITY SPLITK, as in `sievemm bench 7168 7168 16 70 7`. "
        "It got "
        "{}, "
        "starting with '{}'.",
        words.size(), words.front());
  }
  bench::Selection& selection = workload.selection;
  if (!selection.m.empty() || !selection.k.empty() || !selection.n.empty() || !selection.sparsity.empty() ||
      !selection.suite.empty() || placement.plan.split_k) {
    refuse(
        "M K N SPARSITY SPLITK name the case. Leave out --m, --k, --n, --sparsity, --split-k and --suite, or the "
        "numbers.");
  }
  selection.m = {about("M", [&] { return parse_positive(words[0]); })};
  selection.k = {about("K", [&] { return parse_positive(words[1]); })};
  selection.n = {about("N", [&] { return parse_positive(words[2]); })};
  selection.sparsity = {about("SPARSITY", [&] { return parse_percentage(trim(words[3])); })};
  placement.plan.split_k = about("SPLITK", [&] { return parse_positive(words[4]); });
}

}  // namespace sievemm::cli
