#include "cli/profiler/choice.hpp"

#include "cli/parse.hpp"
#include "core/context.hpp"
#include "core/text.hpp"

namespace sievemm::cli::profiler {

std::string Choice::word(const std::string& flag) const { return has(flag) ? lower_case(values.at(flag)) : ""; }

std::optional<int> Choice::count(const std::string& flag) const {
  if (!has(flag)) return std::nullopt;
  return about(fmt::format("--{}", flag), [&] { return parse_positive(values.at(flag)); });
}

bool Choice::is_sparse() const {
  return word("operation") == "sparsegemm" || word("operation") == "spgemm" || word("gemm_kind") == "spgemm" ||
         word("gemm_kind") == "sparse" || word("op_class") == "sptensorop";
}

}  // namespace sievemm::cli::profiler
