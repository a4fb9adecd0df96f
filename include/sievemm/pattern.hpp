// Structured sparsity: a row is cut into aligned groups, and at most half of each is nonzero. A last, short group
// counts as padded with zeros.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sievemm/matrix.hpp"

namespace sievemm {

enum class Pattern : std::uint8_t {
  two_of_four,
  one_of_two,  ///< that of tf32
};

/// "2:4" or "1:2".
std::string_view name(Pattern pattern);
Pattern parse_pattern(std::string_view text);

constexpr int group_size(Pattern pattern) { return pattern == Pattern::two_of_four ? 4 : 2; }

/// A group with too many nonzeros.
struct Violation {
  std::int64_t row = 0;
  std::int64_t column = 0;  ///< the group's first
  int width = 0;            ///< less than group_size() in a last, short group
  int nonzeros = 0;
};

struct PatternCheck {
  static constexpr int kListed = 10;

  Pattern pattern = Pattern::two_of_four;
  std::int64_t groups = 0;
  std::int64_t violations = 0;
  std::vector<Violation> first;  ///< in row order, up to kListed

  bool ok() const { return violations == 0; }
};

/// Takes time proportional to what is stored. +0 and -0 are zeros, and NaN is not. A matrix on a GPU is read there,
/// after the work queued on `stream`, and gets the same report as on the host.
PatternCheck check(const Matrix& matrix, Pattern pattern = Pattern::two_of_four, Stream stream = nullptr);

/// What to say after the matrix's name: "is 2:4." or "is not 2:4: row 63, columns 60-63 hold 3 nonzeros (1 of 1024
/// groups)."
std::string to_string(const PatternCheck& result);

}  // namespace sievemm
