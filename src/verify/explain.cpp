#include "verify/explain.hpp"

#include <fmt/format.h>

#include "core/view.hpp"
#include "verify/operand.hpp"

namespace sievemm::verifier {
namespace {

std::string reason(const Finding& worst, DType dtype, std::int64_t k) {
  const std::string rounding = fmt::format("summing {} products in f32 and rounding to {}", k, name(dtype));
  switch (worst.outcome) {
    case Outcome::exact:
      return fmt::format(
          "the operands are small integers, which sum exactly, and every element is that sum rounded once to {}",
          name(dtype));
    case Outcome::rounding:
      return fmt::format("the error of {:.3g} is rounding, as {} can leave {:.3g}", worst.error(), rounding,
                         worst.bound);
    case Outcome::due_overflow:
      return fmt::format("the result rightly overflows {}, and no element is off by more than rounding", name(dtype));
    case Outcome::due_non_finite:
      return "it follows from a NaN or Inf in the operands, and no element is off by more than rounding";
    case Outcome::unusual:
      return fmt::format(
          "the error is unlikely to be rounding, as {} rarely leaves more than {:.3g}, and {:.3g} at worst", rounding,
          worst.usual, worst.bound);
    case Outcome::sum_overflow: return "the products are so large that their sum may have overflowed f32 on the way";
    case Outcome::beyond_bound:
      return fmt::format("the error of {:.3g} is not rounding, as {} leaves at most {:.3g}", worst.error(), rounding,
                         worst.bound);
    case Outcome::inexact:
      return fmt::format(
          "the error is not rounding, as the operands are small integers, which sum exactly, so {} must hold {}",
          name(dtype), round_to(format_of(dtype, "Y"), worst.reference));
    case Outcome::lost_non_finite:
      return fmt::format("the error is not rounding, as {}, so the output can't be finite",
                         is_finite(worst.reference) ? fmt::format("the exact result overflows {}", name(dtype))
                                                    : "the operands hold a NaN or Inf");
    case Outcome::stray_non_finite: break;
  }
  return "neither the operands nor rounding can give that, so the output may never have been written";
}

}  // namespace

std::string explain(const Tally& tally, const TensorView& y, std::int64_t k) {
  if (tally.elements == 0) return "Y has no elements, so none can be wrong.";
  const Finding& worst = tally.worst;
  std::string count;
  if (worst.wrong()) count = fmt::format(" (wrong: {} of {} elements)", tally.wrong, tally.elements);
  if (worst.suspect()) count = fmt::format(" (suspect: {} of {} elements)", tally.suspect, tally.elements);
  return fmt::format("The worst element, Y[{}], is {:.9g} where the reference is {:.9g}: {}{}.",
                     fmt::join(coordinates(y.shape, tally.worst_index), ", "), worst.value, worst.reference,
                     reason(worst, y.dtype, k), count);
}

}  // namespace sievemm::verifier
