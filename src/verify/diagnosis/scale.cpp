// A constant factor, on the product or on the whole result, or a constant offset.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/element.hpp"
#include "verify/diagnosis/causes.hpp"

namespace sievemm::verifier {
namespace {

enum class Scaled : std::uint8_t { product, result };

struct Fit {
  double value;
  double doubt;  ///< how far off it may be
};

struct Pair {
  double due;
  double found;
  double half_step;  ///< what rounding to Y's type can have made of it
};

/// All of Y, or only the region of its bad elements.
struct Extent {
  const Evidence& evidence;
  bool is_whole;

  const std::vector<Spot>& sample() const { return is_whole ? evidence.sample() : evidence.region_sample(); }
  std::string where() const { return is_whole ? "every element" : describe_region(evidence); }

  /// The fit has already shown the errors to be small, and the adder's own may stand out.
  bool fits(const std::function<void(Facts&)>& change) const {
    return evidence.fits([&](Facts& facts, Spot spot) {
      facts.closely = false;
      if (!is_whole && !evidence.is_in_region(spot)) return;
      facts.is_plain = false;
      facts.summing.exact_below = 0;
      change(facts);
    });
  }
};

std::vector<Extent> extents_of(const Evidence& evidence) {
  constexpr std::size_t kFewestInRegion = 8;
  const auto& [batch, tokens, rows] = evidence.region();
  const bool is_part = batch.size() * tokens.size() * rows.size() < evidence.size();
  if (!is_part || evidence.region_sample().size() < kFewestInRegion) return {{evidence, true}};
  return {{evidence, true}, {evidence, false}};
}

std::vector<Pair> pairs_of(const Extent& extent, Scaled scaled) {
  std::vector<Pair> pairs;
  for (const Spot spot : extent.sample()) {
    const Facts facts = extent.evidence.facts(spot);
    const std::optional<double> sum = implied_sum(facts);
    if (!sum) continue;
    const Finish unclamped{facts.finish.gate, facts.finish.out_scale, {-infinity(), infinity()}};
    const double half_step = facts.format.spacing(facts.y) / 2;
    const double gain = std::abs(facts.affine.scale() * facts.finish.out_scale);
    pairs.push_back(scaled == Scaled::product
                        ? Pair{facts.sums.value, *sum, half_step / gain}
                        : Pair{unclamped.of(facts.affine.of(facts.sums.value)), facts.y, half_step});
  }
  return pairs;
}

/// The multiple of `shape` that comes closest to the errors, by least squares, and how far off that may be. Empty
/// unless it accounts for nearly all that rounding to Y's type does not.
std::optional<Fit> fit_errors(const Extent& extent, Scaled scaled, double (*shape)(Pair)) {
  constexpr std::size_t kFewest = 3;
  const std::vector<Pair> pairs = pairs_of(extent, scaled);
  const auto total = [&](const auto& term) {
    double sum = 0;
    for (const Pair& pair : pairs) sum += term(pair);
    return sum;
  };
  const double energy = total([&](Pair p) { return shape(p) * shape(p); });
  const double multiple = total([&](Pair p) { return shape(p) * (p.found - p.due); }) / energy;
  const auto left_by = [&](double by, Pair p) { return std::abs(p.found - p.due - by * shape(p)); };
  const auto unexplained = [&](double by) {
    return total([&](Pair p) { return std::pow(std::max(0.0, left_by(by, p) - p.half_step), 2); });
  };
  if (pairs.size() < kFewest || !is_finite(multiple) || !(unexplained(multiple) < unexplained(0) / 10)) return {};
  // With heavy tails, a fit may serve only the few largest elements. If none is past its bound, nothing else can tell.
  Votes votes;
  for (const Pair& pair : pairs) {
    const double before = std::max(left_by(0, pair), pair.half_step);
    const double after = std::max(left_by(multiple, pair), pair.half_step);
    if (after != before) ++(after < before ? votes.yes : votes.no);
  }
  if (extent.evidence.scrutiny() == Scrutiny::standing_out ? !votes.are_decisive() : votes.yes <= votes.no) return {};
  const double deviation =
      std::sqrt(total([&](Pair p) { return std::pow(shape(p) * left_by(multiple, p), 2); })) / energy;
  return Fit{multiple, 6 * deviation};
}

double nearest_power_of_two(double value) {
  return std::copysign(std::exp2(std::round(std::log2(std::abs(value)))), value);
}

/// The factor itself, after the rounder numbers that are much nearer to it than 1 is. Doubts are shares of the factor.
std::vector<Fit> candidates(Fit fit) {
  constexpr double kMaxDoubt = 0.01;
  const double factor = 1 + fit.value;
  if (factor == 0) return {};
  const double unit = std::pow(10, std::floor(std::log10(std::abs(factor))) - 2);
  std::vector<Fit> all{{nearest_power_of_two(factor), 0}, {std::round(factor / unit) * unit, 0}};
  std::erase_if(all, [&](Fit round) { return std::abs(round.value - factor) > std::abs(fit.value) / 16; });
  all.push_back({factor, std::min(fit.doubt / std::abs(factor), kMaxDoubt)});
  return all;
}

bool has_a_prevailing_sign(const Evidence& evidence) {
  const auto one_signed = std::ranges::count_if(evidence.sample(), [&](Spot spot) {
    const Sums sums = evidence.facts(spot).sums;
    return std::abs(sums.value) > 3 * std::sqrt(sums.squares);  // more than random signs would leave
  });
  return 2 * one_signed > std::ssize(evidence.sample());
}

std::optional<Diagnosis> find_scale(const Extent& extent, Scaled scaled) {
  const std::optional<Fit> fitted = fit_errors(extent, scaled, [](Pair p) { return p.due; });
  if (!fitted) return {};
  for (const Fit fit : candidates(*fitted)) {
    const bool fits = extent.fits([&](Facts& facts) {
      (scaled == Scaled::product ? facts.affine.alpha : facts.finish.out_scale) *= fit.value;
      facts.summing.in_f32 += fit.doubt;
    });
    if (!fits) continue;
    const bool may_lack_products = 0 < fit.value && fit.value < 1 && has_a_prevailing_sign(extent.evidence);
    return Diagnosis{
        .cause = Cause::constant_scale,
        .explanation = fmt::format(
            "The {} is {:.6g} times what it should be, in {}. A scale may be missing, inverted or applied twice.{}",
            scaled == Scaled::product ? "product" : "result", fit.value, extent.where(),
            may_lack_products ? " As the products have one sign, a range of k may be missing instead." : ""),
        .factor = fit.value};
  }
  return {};
}

}  // namespace

std::optional<Diagnosis> find_any_scale(const Evidence& evidence) {
  for (const Extent& extent : extents_of(evidence)) {
    for (const Scaled scaled : {Scaled::product, Scaled::result}) {
      if (std::optional<Diagnosis> found = find_scale(extent, scaled)) return found;
    }
  }
  return {};
}

std::optional<Diagnosis> find_offset(const Evidence& evidence) {
  const Extent whole{evidence, true};
  const std::optional<Fit> fit = fit_errors(whole, Scaled::result, [](Pair) { return 1.0; });
  if (!fit) return {};
  const bool fits = whole.fits([&](Facts& facts) {
    facts.affine.bias += fit->value / facts.finish.out_scale;
    facts.summing.underflow +=
        std::min(fit->doubt, std::abs(fit->value) / 16) / std::abs(facts.affine.scale() * facts.finish.out_scale);
  });
  if (!fits) return {};
  return Diagnosis{Cause::constant_offset,
                   fmt::format("Every element is off by {:.3g}. An accumulator may not start from 0, or a zero point "
                               "may be missing.",
                               fit->value)};
}

std::optional<Diagnosis> find_plain_scale(const Evidence& evidence) {
  std::optional<Diagnosis> found = find_any_scale(evidence);
  if (!found) return {};
  // Truncation shrinks products of one sign all alike: a little, or in unpromoted fp8 by any amount.
  const double factor = found->factor.value();
  const double least_by_truncation =
      bit_width(evidence.w(0).dtype()) <= 8 && has_a_prevailing_sign(evidence) ? 0 : 0.99;
  const bool may_be_truncation =
      least_by_truncation < factor && factor < 1.01 && factor != nearest_power_of_two(factor);
  return may_be_truncation ? std::nullopt : found;
}

}  // namespace sievemm::verifier
