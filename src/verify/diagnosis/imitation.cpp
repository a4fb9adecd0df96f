#include "verify/diagnosis/imitation.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "core/arithmetic.hpp"
#include "verify/units.hpp"

namespace sievemm::verifier {
namespace {

constexpr std::size_t kElements = 256;
constexpr int kTf32FractionBits = 10;
constexpr int kFp8SumFractionBits = 13;
constexpr int kFp8Step = 32;

struct Term {
  Index column;
  double value;
};

using Terms = std::span<const Term>;

/// Keeps `bits` below the leading one of `largest`.
double cut(double value, double largest, int bits) {
  const double unit = std::ldexp(binade(largest), -bits);
  return unit > 0 ? std::trunc(value / unit) * unit : value;
}

std::vector<Term> terms_of(const Evidence& evidence, Spot spot, bool as_tf32) {
  const auto operand = [&](double value) { return as_tf32 ? cut(value, value, kTf32FractionBits) : value; };
  std::vector<Term> terms;
  for (const Nonzero& weight : read_nonzeros(evidence.w(spot.token), spot.row)) {
    terms.push_back({weight.column, operand(weight.value) * operand(evidence.x().at(spot.token, weight.column))});
  }
  return terms;
}

/// Gives `add` the sum so far and the terms of each `width` columns in turn.
template <class Add>
double fold(Terms terms, Index width, const Add& add) {
  double sum = 0;
  for (auto first = terms.begin(); first != terms.end();) {
    const Index limit = (first->column / width + 1) * width;
    const auto end = std::find_if(first, terms.end(), [&](const Term& term) { return term.column >= limit; });
    sum = add(sum, Terms(first, end));
    first = end;
  }
  return sum;
}

double add_exactly(double sum, Terms terms) {
  for (const Term& term : terms) sum += term.value;
  return sum;
}

double add_as_tensor_cores_do(double sum, Terms terms, int fraction_bits) {
  double largest = std::abs(sum);
  for (const Term& term : terms) largest = std::max(largest, std::abs(term.value));
  sum = cut(sum, largest, fraction_bits);
  for (const Term& term : terms) sum += cut(term.value, largest, fraction_bits);
  return cut(sum, sum, fraction_bits);
}

double add_as_fp8_cores_do(double sum, Terms terms) { return add_as_tensor_cores_do(sum, terms, kFp8SumFractionBits); }

/// It keeps no guard bit, so it loses no less than a tensor core, or a CPU that rounds after every product.
double sum_on(const Unit& unit, Terms terms) {
  if (unit.in_integers) return add_exactly(0, terms);
  const Adder& adder = unit.narrow.bits > 0 ? unit.narrow : unit.accumulator;
  double moved = 0;
  double sum = 0;
  for (std::size_t first = 0, steps = 1; first < terms.size(); first += adder.products, ++steps) {
    const Terms step = terms.subspan(first, std::min<std::size_t>(adder.products, terms.size() - first));
    sum = add_as_tensor_cores_do(sum, step, adder.bits - 1);
    if (unit.narrow_steps > 0 && steps % unit.narrow_steps == 0) moved += std::exchange(sum, 0);
  }
  return moved + sum;
}

double sum_of_part(Terms terms, const Imitation& imitation) {
  if (imitation.f16_step > 0) {
    const Format f16 = format_of(DType::f16, "A sum");
    return fold(terms, imitation.f16_step, [&](double sum, Terms step) { return f16.stored(add_exactly(sum, step)); });
  }
  return imitation.precision == Precision::fast_accumulation ? fold(terms, kFp8Step, add_as_fp8_cores_do)
                                                             : add_exactly(0, terms);
}

double imitated_y(const Evidence& evidence, Spot spot, const Imitation& imitation) {
  const Facts facts = evidence.facts(spot);
  const std::vector<Term> terms = terms_of(evidence, spot, imitation.precision == Precision::tf32);
  const auto add_part = [&](double total, Terms part) {
    total += facts.affine.scale() * sum_of_part(part, imitation);
    return imitation.parts > 0 ? facts.format.stored(total) : total;
  };
  const double product = fold(terms, ceil_div(evidence.k(), std::max(1, imitation.parts)), add_part);
  return facts.format.stored(facts.finish.of(product + facts.affine.of(0)));
}

/// Gives elements of any size an equal say.
double size_of(const Facts& facts, double reference) {
  return std::abs(facts.affine.scale() * facts.finish.out_scale) * facts.sums.likely_peak() + std::abs(reference);
}

std::span<const Spot> first_of(const std::vector<Spot>& spots, std::size_t most) {
  return std::span(spots).first(std::min(most, spots.size()));
}

/// Some elements' errors, and how much of them one factor or one offset makes up.
class Errors {
 public:
  void add(double error, double reference, double step, double size) {
    last_rounding_ += std::pow(step / size, 2) / 12;
    energy_ += std::pow(error / size, 2);
    along_factor_ += error * reference / (size * size);
    factor_energy_ += std::pow(reference / size, 2);
    along_offset_ += error / (size * size);
    offset_energy_ += 1 / (size * size);
  }

  double energy() const { return energy_; }
  /// Of what the last rounding does not account for. That is only estimated, so it may take no more than half.
  double uniform_share() const {
    const double uniform =
        std::fmax(along_factor_ * along_factor_ / factor_energy_, along_offset_ * along_offset_ / offset_energy_);
    return std::fmin(1, uniform / std::max(energy_ - last_rounding_, energy_ / 2));
  }

 private:
  double energy_ = 0;
  double last_rounding_ = 0;
  double along_factor_ = 0;
  double factor_energy_ = 0;
  double along_offset_ = 0;
  double offset_energy_ = 0;
};

bool allows_a_shortcut(const Evidence& evidence) {
  const Rule& rule = evidence.product().rule();
  return rule.summing.in_f16 || rule.early.any();
}

/// The ratio of the root mean squares of two errors, which `errors_of` makes of an element and the adder's result for
/// it.
double over_adder(const Evidence& evidence, const std::vector<Spot>& spots,
                  const std::function<std::pair<double, double>(const Facts&, double, double)>& errors_of) {
  constexpr std::size_t kSummed = 64;
  const Unit& unit = unit_for(evidence.w(0).dtype(), evidence.inputs().x.dtype, evidence.inputs().options);
  double found = 0;
  double imitated = 0;
  for (const Spot spot : first_of(spots, kSummed)) {
    const Facts facts = evidence.facts(spot);
    const double reference = Output(facts).judge().reference;
    const double sum = sum_on(unit, terms_of(evidence, spot, unit.operand_bits > 0));
    const auto [own, adders] =
        errors_of(facts, reference, facts.format.saturated(facts.finish.of(facts.affine.of(sum))));
    const double size = size_of(facts, reference);
    if (!is_finite((own + adders) / size)) continue;
    found += std::pow(own / size, 2);
    imitated += std::pow(adders / size, 2);
  }
  return found > 0 ? std::sqrt(found / imitated) : 0;
}

}  // namespace

Resemblance compare_with(const Evidence& evidence, const Imitation& imitation) {
  constexpr double kShareOfUsual = 0.1;  // what the hardware loses besides, which is not imitated
  constexpr std::size_t kFewestForShares = 64;
  Errors found;
  Errors imitated;
  double besides = 0;
  for (const Spot spot : first_of(evidence.sample(), kElements)) {
    const Facts facts = evidence.facts(spot);
    const double reference = Output(facts).judge().reference;
    const double size = size_of(facts, reference);
    const double loss = imitated_y(evidence, spot, imitation) - reference;
    if (!is_finite(loss / size)) continue;
    const double gain = std::abs(facts.affine.scale() * facts.finish.out_scale);
    besides += std::pow(kShareOfUsual * gain * facts.summing.allowance(facts.sums).usual / size, 2);
    const double step = facts.format.spacing(reference);
    found.add(is_finite(facts.y) ? facts.y - reference : 0, reference, step, size);
    imitated.add(loss, reference, step, size);
  }
  const double own = found.uniform_share();
  const double others = imitated.uniform_share();
  return {
      std::sqrt(found.energy() / (imitated.energy() + besides)),
      std::sqrt(found.energy() * (1 - own) / (imitated.energy() * (1 - others))),
      evidence.sample().size() >= kFewestForShares && own > 0.5 && (own > 2 * others || 8 * (1 - own) < 1 - others)};
}

bool is_like_an_adder(const Evidence& evidence) {
  const auto rounded_errors = [](const Facts& facts, double reference, double adders) {
    constexpr double kMargin = 1.25;  // on fp8 the imitation is so close that an honest result would tie with it
    return std::pair{facts.y - reference, facts.format.stored(reference + kMargin * (adders - reference)) - reference};
  };
  return !allows_a_shortcut(evidence) && over_adder(evidence, evidence.region_sample(), rounded_errors) <= 1;
}

double excess_over_adder(const Evidence& evidence) {
  const auto sure_errors = [](const Facts& facts, double reference, double adders) {
    const Interval epilogue = Output(facts).results_within(0);
    const double besides = facts.format.spacing(facts.y) / 2 + (epilogue.high - epilogue.low) / 2;
    return std::pair{std::max(0.0, std::abs(facts.y - reference) - besides), adders - reference};
  };
  return allows_a_shortcut(evidence) ? 0 : over_adder(evidence, evidence.bad_sample(), sure_errors);
}

}  // namespace sievemm::verifier
