#include "verify/explain.hpp"

#include <fmt/format.h>

#include "core/view.hpp"
#include "verify/operand.hpp"

namespace sievemm::verifier {
namespace {

std::string reason(const Finding& worst, DType dtype, const Account& account) {
  const std::string rounding = fmt::format("summing {} products {}{} and rounding to {}{}", account.k, account.manner,
                                           account.has_epilogue ? ", an f32 epilogue" : "", name(dtype),
                                           account.rounds_early ? " more than once" : "");
  switch (worst.outcome) {
    case Outcome::exact:
      return fmt::format(
          "the operands are small integers, which sum exactly, and every element is the exact result rounded once to "
          "{}",
          name(dtype));
    case Outcome::rounding:
      return fmt::format("the error of {:.3g} is rounding, as {} can leave {:.3g}", worst.error(), rounding,
                         worst.allowed.worst);
    case Outcome::due_overflow:
      return fmt::format("the result rightly overflows {}, and no element is off by more than rounding", name(dtype));
    case Outcome::due_non_finite:
      return "it follows from a NaN or Inf in the operands, and no element is off by more than rounding";
    case Outcome::unusual:
      return fmt::format(
          "the error is unlikely to be rounding, as {} rarely leaves more than {:.3g}, and {:.3g} at worst", rounding,
          worst.allowed.usual, worst.allowed.worst);
    case Outcome::early_overflow: return "the terms are so large that they may have overflowed on the way";
    case Outcome::beyond_bound:
      return fmt::format("the error of {:.3g} is not rounding, as {} leaves at most {:.3g}", worst.error(), rounding,
                         worst.allowed.worst);
    case Outcome::inexact:
      return fmt::format(
          "the error is not rounding, as the operands are small integers, which sum exactly, so {} must hold {}",
          name(dtype), format_of(dtype, "Y").stored(worst.reference));
    case Outcome::lost_non_finite: {
      const double due = format_of(dtype, "Y").stored(worst.reference);
      const bool overflows = is_finite(worst.reference) && !is_finite(due);
      return fmt::format("the error is not rounding, as {}, so {} must hold {}",
                         overflows ? "the exact result overflows" : "the operands hold a NaN or Inf", name(dtype), due);
    }
    case Outcome::stray_non_finite: break;
  }
  return "neither the operands nor rounding can give that, so the output may never have been written";
}

}  // namespace

std::string explain(const Tally& tally, const TensorView& y, const Account& account) {
  if (tally.elements == 0) return "Y has no elements, so none can be wrong.";
  const Finding& worst = tally.worst;
  std::string count;
  if (worst.wrong()) count = fmt::format(" (wrong: {} of {} elements)", tally.wrong, tally.elements);
  if (worst.suspect()) count = fmt::format(" (suspect: {} of {} elements)", tally.suspect, tally.elements);
  return fmt::format("The worst element, Y[{}], is {:.9g} where the reference is {:.9g}: {}{}.",
                     fmt::join(coordinates(y.shape, tally.worst_index), ", "), worst.value, worst.reference,
                     reason(worst, y.dtype, account), count);
}

std::string explain(SharedError shared, DType y, const Account& account) {
  std::string what = fmt::format("they are too {} in size, more consistently than summing {} products {} can make them",
                                 shared == SharedError::too_small ? "small" : "large", account.k, account.manner);
  if (shared == SharedError::rounding) what = fmt::format("they are not rounded to the nearest {}", name(y));
  if (shared == SharedError::activation) what = "they follow the other form of gelu";
  return fmt::format("Each element is within its own bound, but they share an error: {}.", what);
}

}  // namespace sievemm::verifier
