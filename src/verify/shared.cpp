#include "verify/shared.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace sievemm::verifier {
namespace {

/// 1 if all products have one sign, and near 0 if their signs are random.
double lean(const Sums& sums) { return std::abs(sums.value) / sums.magnitudes; }

/// How far an honest sum is off on average, which is far less than it can be.
struct Drift {
  double toward_zero;
  double outward;
  double sideways;  ///< up or down, whatever the sum's sign: where the small products have one sign and the large the
                    ///< other
};

Drift drift_of(const Summing& summing, const Sums& sums) {
  const double usual = summing.allowance(sums).usual;
  if (summing.in_f16) return {usual, usual, 0};
  const double result = std::abs(sums.value);
  // A cut loses half of its most on average, and goes by the partial sum's exponent. A sum that grows steadily loses
  // less: 3/11 of the bound if it is cut after every product. It is not steady as far as large products make it up.
  const double large_products = 4 * sums.squares / sums.magnitudes;
  const double in_f32 = summing.in_f32 * std::min(binade(sums.peak()) / 2, 0.3 * (result + large_products));
  // A constant operand is shortened alike in every product.
  const double either_way = in_f32 + summing.of_operands * result + summing.underflow;
  // A narrow adder cuts each product toward zero, so its losses cancel unless one sign prevails.
  const double run = std::clamp(summing.products, 1.0, std::max(1.0, summing.run));
  const double partial_sums = std::min(sums.magnitudes, result + std::sqrt(summing.products / run * sums.squares));
  const double narrow = std::min(usual, summing.cut / 2 * run * partial_sums * lean(sums));
  const double mixed = 1 - lean(sums);
  return {either_way + narrow, either_way + narrow * mixed,
          (summing.in_f32 + summing.noise) * sums.likely_peak() * mixed};
}

void vote(Votes& votes, double for_yes) {
  votes.yes += for_yes > 0 ? 1 : 0;
  votes.no += for_yes < 0 ? 1 : 0;
}

double rounded(const Facts& facts, double value, Rounding rounding) {
  Format format = facts.format;
  format.rounding = rounding;
  return format.stored(value);
}

double with_other_gelu(const Facts& facts) {
  Finish finish = facts.finish;
  finish.gate = finish.gate == Gate::gelu ? Gate::gelu_tanh : Gate::gelu;
  return facts.format.stored(finish.of(facts.affine.of(facts.sums.value)));
}

}  // namespace

bool Votes::are_decisive() const {
  // Elements of one row or token are not quite independent, so a slim majority of many proves nothing.
  if (yes <= 0 || yes < 4 * no) return false;
  // Chernoff's bound on a fair coin.
  const auto all = static_cast<double>(yes + no);
  const auto bits = [&](double count) { return count > 0 ? count * std::log2(2 * count / all) : 0; };
  return bits(static_cast<double>(yes)) + bits(static_cast<double>(no)) >= kDecisiveBits;
}

double likeness(const Sums& sums) { return sums.value == 0 ? 0 : std::abs(sums.value) / binade(sums.value); }

Sample::Sample(std::span<const Facts> facts) {
  std::vector<std::pair<double, const Facts*>> keyed;
  for (const Facts& one : facts) {
    const bool is_usable = is_finite(one.y) && is_finite(one.sums.squares) && one.sums.value != 0;
    if (is_usable) keyed.emplace_back(likeness(one.sums), &one);
  }
  std::ranges::sort(keyed);
  for (std::size_t i = 0; i < keyed.size(); ++i) {
    if (i > 0 && keyed[i].first == keyed[i - 1].first) continue;
    const Facts& one = *keyed[i].second;
    const double reference = one.format.saturated(one.finish.of(one.affine.of(one.sums.value)));
    const double spread = std::abs(one.affine.scale() * one.finish.out_scale) * std::sqrt(one.sums.squares);
    if (is_finite(reference) && spread > 0)
      elements_.push_back({&one, reference, std::abs(reference) + spread, spread});
  }
  fit_rival();
}

/// By least squares. Where the reference and the spread rise together, the factor does for both.
void Sample::fit_rival() {
  double uu = 0;
  double uv = 0;
  double vv = 0;
  double ue = 0;
  double ve = 0;
  for (const Element& element : elements_) {
    const double u = element.reference / element.size;
    const double v = element.spread / element.size;
    const double error = (element.facts->y - element.reference) / element.size;
    uu += u * u;
    uv += u * v;
    vv += v * v;
    ue += u * error;
    ve += v * error;
  }
  const double determinant = uu * vv - uv * uv;
  if (determinant > 1e-9 * uu * vv) offset_ = (ve * uu - ue * uv) / determinant;
  if (uu > 0) factor_ = (ue - offset_ * uv) / uu;
}

double Sample::rival(const Element& element) const {
  return element.facts->format.stored(element.reference * (1 + factor_) + element.spread * offset_);
}

/// An element votes yes if it is beyond the honest drift, and no if it is short of it. Both are compared after rounding
/// to Y's type, so that a rounding which many elements happen to share gives no vote.
bool Sample::drifts(SharedError way) const {
  Votes positive;
  Votes negative;
  Votes beyond_sideways;
  for (const Element& element : elements_) {
    const Facts& facts = *element.facts;
    if (facts.finish.gate != Gate::none && facts.affine.of(facts.sums.value) <= 0) continue;
    const Drift drift = drift_of(facts.summing, facts.sums);
    const bool shrinks = way == SharedError::too_small;
    const bool rises = (facts.sums.value * facts.affine.scale() * facts.finish.out_scale > 0) != shrinks;
    const auto beyond = [&](double error) {
      const Interval results = Output(facts).results_within(error);
      return rises ? facts.y - facts.format.stored(results.high) : facts.format.stored(results.low) - facts.y;
    };
    const double honest = shrinks ? drift.toward_zero : drift.outward;
    vote(facts.sums.value > 0 ? positive : negative, beyond(honest));
    vote(beyond_sideways, beyond(honest + drift.sideways));
  }
  // A sideways drift moves the sums of one sign outward and the others inward.
  return beyond_sideways.are_decisive() || (positive.are_decisive() && negative.are_decisive());
}

Votes Sample::votes_for(const Prediction& predict) const {
  Votes votes;
  for (const Element& element : elements_) {
    const Facts& facts = *element.facts;
    const double predicted = predict(element);
    const double due = facts.format.stored(element.reference);
    if (predicted == due) continue;
    const double miss = std::abs(facts.y - predicted);
    const double others_miss = std::min(std::abs(facts.y - due), std::abs(facts.y - rival(element)));
    votes.yes += 4 * miss < others_miss ? 1 : 0;
    votes.no += 4 * others_miss < miss ? 1 : 0;
  }
  return votes;
}

/// With products of one sign an adder's losses follow the exponent, as Y's steps do, so such elements abstain.
Votes Sample::votes_for(Rounding rounding) const {
  return votes_for([&](const Element& element) {
    const Facts& facts = *element.facts;
    return rounded(facts, element.reference, lean(facts.sums) > 0.5 ? facts.format.rounding : rounding);
  });
}

Index Sample::matches(const Prediction& predict) const {
  return std::ranges::count_if(elements_, [&](const Element& element) { return element.facts->y == predict(element); });
}

Index Sample::lead_of(Rounding rounding) const {
  const Index matched = matches([&](const Element& one) { return rounded(*one.facts, one.reference, rounding); });
  // Rounding to nearest agrees with any other way in half of the elements, so this is halfway from there to all.
  if (4 * matched < 3 * std::ssize(elements_) || matched < matches([&](const Element& one) { return rival(one); }))
    return 0;
  return matched - matches([](const Element& one) { return one.facts->format.stored(one.reference); });
}

std::optional<Rounding> Sample::likely_rounding() const {
  if (elements_.empty()) return {};
  // Tensor cores do truncate to f32.
  if (const Format& format = elements_.front().facts->format; format.bits == 32 && !format.integer) return {};
  for (const Rounding rounding : {Rounding::toward_zero, Rounding::down, Rounding::up, Rounding::away_from_zero}) {
    if (Votes{lead_of(rounding), 0}.are_decisive()) return rounding;
  }
  return {};
}

SharedError Sample::shared_error() const {
  if (elements_.empty()) return SharedError::none;
  if (const std::optional<Rounding> rounding = likely_rounding(); rounding && votes_for(*rounding).are_decisive())
    return SharedError::rounding;
  if (is_gelu(elements_.front().facts->finish.gate) &&
      votes_for([](const Element& element) { return with_other_gelu(*element.facts); }).are_decisive())
    return SharedError::activation;
  for (const SharedError way : {SharedError::too_small, SharedError::too_large}) {
    if (drifts(way)) return way;
  }
  return SharedError::none;
}

}  // namespace sievemm::verifier
