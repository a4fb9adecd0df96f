#include "verify/diagnosis/second_look.hpp"

#include <fmt/core.h>

#include <initializer_list>

#include "verify/diagnosis/causes.hpp"
#include "verify/diagnosis/imitation.hpp"

namespace sievemm::verifier {
namespace {

/// Fewer elements than this fit some cause by chance, and say little of the errors' size.
constexpr Index kSeveral = 8;
/// With as many bad elements, those that only stand out add nothing.
constexpr Index kPlenty = 24;
/// Another order of summing changes the partial sums, and so the losses, by a small factor.
constexpr double kBeyondAnyOrder = 4;

using Finder = std::optional<Diagnosis> (*)(const Evidence&);

std::optional<Diagnosis> first_that_fits(const Evidence& evidence, std::initializer_list<Finder> finders) {
  for (const Finder find : finders) {
    if (std::optional<Diagnosis> found = find(evidence)) {
      found->region = evidence.region();
      return found;
    }
  }
  return {};
}

std::optional<Diagnosis> find_misplaced_value(const Evidence& evidence) {
  return first_that_fits(evidence, {find_misread_weights, find_transposed, find_swapped, find_stale_accumulator});
}

std::optional<Diagnosis> find_nothing(const Evidence&) {
  return Diagnosis{Cause::unknown,
                   "No usual mistake or shortcut fits. Small integers as operands make every error exact, and may show "
                   "its pattern."};
}

/// 0 if too few elements are bad to tell.
double excess_of_several(const Evidence& evidence) {
  return evidence.distinct_bad_count() >= kSeveral ? excess_over_adder(evidence) : 0;
}

Verification as_wrong(Verification verification, const FirstLook& first, std::string_view why) {
  const bool has_a_reason = first.verification.verdict == Verdict::suspect;
  verification.verdict = Verdict::wrong;
  verification.explanation = has_a_reason
                                 ? fmt::format("{} Together the errors {}.", verification.explanation, why)
                                 : fmt::format("Each element is within its own bound, but the errors {}.", why);
  return verification;
}

class Inquiry {
 public:
  Inquiry(const Product& product, const Inputs& inputs, const TensorView& y, const FirstLook& first)
      : product_(product), inputs_(inputs), stored_y_(y), y_(y, cpu(), inputs.options.stream), first_(first) {}

  /// The bounds allow the result, so a cause must also show errors that no honest adder leaves on these operands.
  Examination of_ok_result() const {
    if (first_.may_be_misrounded) {
      const Evidence misrounded = evidence(Scrutiny::best_rounding);
      // To pass for another rounding, honest losses must be half a step, of which only about half shows as excess.
      const bool is_beyond = excess_over_adder(misrounded) > kBeyondAnyOrder / 2;
      if (const auto found = is_beyond ? first_that_fits(misrounded, {find_rounding}) : std::nullopt)
        return with_mistake(*found);
    }
    if (first_.tally.standing_out < kSeveral) return {first_.verification};
    const Evidence close = evidence(Scrutiny::standing_out);
    const std::optional<Diagnosis> found = excess_of_several(close) > kBeyondAnyOrder
                                               ? first_that_fits(close, {find_misused_term, find_misplaced_value,
                                                                         find_range_of_k, find_any_scale, find_offset})
                                               : first_that_fits(close, {find_proven_range_of_k});
    return found ? with_mistake(*found) : Examination{first_.verification};
  }

  Examination of_failed_result() const {
    const Evidence failed = evidence(bad_count() > 0 ? Scrutiny::bounds : Scrutiny::best_rounding);
    // An overflow on the way is like many mistakes, and is none.
    if (first_.tally.worst.outcome == Outcome::early_overflow)
      return {first_.verification, first_that_fits(failed, {find_shortcut, find_any_region, find_nothing})};

    const bool may_be_honest = first_.verification.verdict == Verdict::suspect && is_like_an_adder(failed);
    const bool only_drifts = first_.shared == SharedError::too_small || first_.shared == SharedError::too_large;
    if (may_be_honest && only_drifts) return of_honest_drift();
    if (const std::optional<Diagnosis> found = find_prediction(failed, may_be_honest)) return with_mistake(*found);

    // A shortcut only widens the bounds, so it would fit some of the causes above too.
    const Diagnosis found =
        (may_be_honest ? first_that_fits(failed, {find_solid_region, find_shortcut, find_any_region, find_nothing})
                       : first_that_fits(failed, {find_plain_scale, find_solid_region, find_shortcut, find_any_scale,
                                                  find_offset, find_any_region, find_nothing}))
            .value();
    if (found.is_shortcut() || first_.verification.verdict == Verdict::wrong) return {first_.verification, found};
    const bool is_only_a_place = found.cause == Cause::edge || found.cause == Cause::tile;
    if (!is_only_a_place && found.cause != Cause::unknown) return with_mistake(found);
    // These elements were picked for their large errors, which doubles the margin that they need.
    if (excess_of_several(failed) <= 2 * kBeyondAnyOrder) return {first_.verification, found};
    return {as_wrong(first_.verification, first_, "are many times what any adder leaves on these operands"), found};
  }

  /// An element of a gated product has two sums, and the causes know of one. What remains is where the errors lie.
  Examination of_gated_result() const {
    if (bad_count() == 0) return {first_.verification};
    return {first_.verification,
            first_that_fits(evidence(Scrutiny::bounds), {find_unwritten, find_any_region, find_nothing})};
  }

 private:
  Index bad_count() const { return first_.tally.suspect + first_.tally.wrong; }

  Evidence evidence(Scrutiny scrutiny) const { return {product_, inputs_, y_.rows(), stored_y_.dtype, scrutiny}; }

  Examination with_mistake(const Diagnosis& found) const {
    if (first_.verification.verdict == Verdict::wrong) return {first_.verification, found};
    return {as_wrong(first_.verification, first_, fmt::format("fit a mistake: {}", name(found.cause))), found};
  }

  /// The sums drift further than most do, but an adder's do so too on these operands.
  Examination of_honest_drift() const {
    FirstLook cleared = first_;
    cleared.verification.verdict = Verdict::ok;
    cleared.verification.explanation =
        "Each element is within its own bound. They drift one way, but no further than an adder that truncates does on "
        "these operands.";
    return Inquiry(product_, inputs_, stored_y_, cleared).of_ok_result();
  }

  /// The causes that predict every element.
  std::optional<Diagnosis> find_prediction(const Evidence& failed, bool may_be_honest) const {
    std::optional<Diagnosis> found;
    if (bad_count() > 0) {
      found = first_that_fits(failed, {find_misused_term, find_unwritten, find_misplaced_value,
                                       may_be_honest ? find_proven_range_of_k : find_range_of_k});
    }
    if (!found) found = first_that_fits(failed, {find_rounding, find_other_activation});
    const bool has_more_to_show = first_.verification.verdict == Verdict::suspect || bad_count() < kPlenty;
    if (found || may_be_honest || !has_more_to_show || first_.tally.standing_out < kSeveral) return found;
    return first_that_fits(evidence(Scrutiny::standing_out),
                           {find_misused_term, find_misplaced_value, find_range_of_k});
  }

  const Product& product_;
  const Inputs& inputs_;
  const TensorView& stored_y_;
  Operand y_;
  const FirstLook& first_;
};

}  // namespace

bool is_final(const FirstLook& first) {
  if (!first.verification.ok()) return first.verification.verdict == Verdict::wrong;
  return first.tally.standing_out < kSeveral && !first.may_be_misrounded;
}

Examination second_look(const Product& product, const Inputs& inputs, const TensorView& y, const FirstLook& first) {
  if (product.rule().operation.gated) return Inquiry(product, inputs, y, first).of_gated_result();
  if (!first.verification.ok()) return Inquiry(product, inputs, y, first).of_failed_result();
  return is_final(first) ? Examination{first.verification} : Inquiry(product, inputs, y, first).of_ok_result();
}

}  // namespace sievemm::verifier
