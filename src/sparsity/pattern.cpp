#include "sievemm/pattern.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "core/numbers.hpp"
#include "core/parallel.hpp"
#include "sparsity/host_pattern.hpp"
#include "sparsity/nonzeros.hpp"
#include "sparsity/rule.hpp"

namespace sievemm {
namespace {

std::uint64_t violating_groups(Pattern pattern, std::uint64_t nonzeros) {
  return pattern == Pattern::two_of_four ? pruning::violating_groups<4>(nonzeros)
                                         : pruning::violating_groups<2>(nonzeros);
}

template <class E>
void list_violations(const Nonzeros<E>& nonzeros, std::int64_t row, std::int64_t columns, PatternCheck& result) {
  const int size = group_size(result.pattern);
  const auto list_word = [&](std::int64_t first, std::uint64_t mask) {
    std::uint64_t violating = violating_groups(result.pattern, mask);
    for (; violating != 0 && result.first.size() < PatternCheck::kListed; violating &= violating - 1) {
      const int place = std::countr_zero(violating);
      result.first.push_back({.row = row,
                              .column = first + place,
                              .width = static_cast<int>(std::min<std::int64_t>(size, columns - first - place)),
                              .nonzeros = std::popcount(mask >> place & ((1U << size) - 1))});
    }
  };
  nonzeros.masks_in_row(row, [&](const RowMask& mask) { mask.for_each_word(list_word); });
}

}  // namespace

std::string_view name(Pattern pattern) { return pattern == Pattern::two_of_four ? "2:4" : "1:2"; }

Pattern parse_pattern(std::string_view text) {
  for (const Pattern pattern : {Pattern::two_of_four, Pattern::one_of_two}) {
    if (trim(text) == name(pattern)) return pattern;
  }
  refuse("'{}' is not a pattern. Choose 2:4 or 1:2.", text);
}

PatternCheck check_on_host(const Matrix& matrix, Pattern pattern) {
  return with_nonzeros(zero_pattern(matrix), [&](const auto& nonzeros) {
    const std::int64_t rows = matrix.columns() > 0 ? matrix.rows() : 0;
    std::int64_t violations = 0;
    std::int64_t first_row = rows;
#pragma omp parallel for schedule(dynamic, nonzeros.rows_at_once()) reduction(+ : violations) \
    reduction(min : first_row) num_threads(team_if(nonzeros.is_large()))
    for (std::int64_t row = 0; row < rows; ++row) {
      std::int64_t in_row = 0;
      nonzeros.masks_in_row(row, [&](const RowMask& mask) {
        in_row += count_violating_groups(nonzeros.level(), mask.words, mask.columns, pattern);
      });
      violations += in_row;
      if (in_row > 0) first_row = std::min(first_row, row);
    }
    PatternCheck result = {pattern, rows * ceil_div(matrix.columns(), group_size(pattern)), violations, {}};
    const std::int64_t listed = std::min<std::int64_t>(violations, PatternCheck::kListed);
    for (std::int64_t row = first_row; std::ssize(result.first) < listed; ++row) {
      list_violations(nonzeros, row, matrix.columns(), result);
    }
    return result;
  });
}

std::string to_string(const PatternCheck& result) {
  if (result.ok()) return fmt::format("is {}.", name(result.pattern));
  const Violation& first = result.first.at(0);
  // Many a 2:4 matrix is not 1:2, which surprises those who don't know the rule.
  const bool in_pairs = result.pattern == Pattern::one_of_two;
  return fmt::format("is not {}: row {}, columns {}-{} hold {} nonzeros ({} of {} groups).{}", name(result.pattern),
                     first.row, first.column, first.column + first.width - 1, first.nonzeros, result.violations,
                     result.groups, in_pairs ? " 1:2, the pattern of tf32, allows one nonzero in each pair." : "");
}

}  // namespace sievemm
