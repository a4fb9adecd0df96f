// A grouped product is judged one matrix at a time.
#include <algorithm>

#include "core/fail.hpp"
#include "sievemm/verify.hpp"
#include "verify/groups.hpp"

namespace sievemm {

Verification verify_grouped(std::span<const Matrix> w, const TensorView& x, const TensorView& ends, const TensorView& y,
                            const RunOptions& run, const VerifyOptions& options) {
  const GroupCutter groups(std::ssize(w), x, ends, y, run, options.stream);
  Verification all{.exact = true, .explanation = "No matrix has a token."};
  for (std::int64_t matrix = 0; matrix < std::ssize(w); ++matrix) {
    if (groups.tokens(matrix) == 0) continue;
    Verification one = verify(w[matrix], groups.cut(x, matrix), groups.cut(y, matrix), groups.terms(matrix), options);
    if (one.worst && (!all.worst || std::pair(one.verdict, one.max_error) > std::pair(all.verdict, all.max_error))) {
      one.worst->index[0] += groups.first_token(matrix);
      all.worst = one.worst;
      all.explanation = fmt::format("Matrix {}, whose tokens are counted from Y's row {}: {}", matrix,
                                    groups.first_token(matrix), one.explanation);
    }
    all.verdict = std::max(all.verdict, one.verdict);
    all.exact = all.exact && one.exact;
    all.max_error = std::max(all.max_error, one.max_error);
    all.elements += one.elements;
    all.suspect_elements += one.suspect_elements;
    all.wrong_elements += one.wrong_elements;
  }
  return all;
}

}  // namespace sievemm
