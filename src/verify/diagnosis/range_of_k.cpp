// A range of k that the sums leave out, or add twice. What some bad elements lack is a vector, and so is each prefix of
// their products. The range is the pair of prefixes whose difference comes closest to that vector.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "core/element.hpp"
#include "sievemm/memory.hpp"
#include "verify/diagnosis/causes.hpp"

namespace sievemm::verifier {
namespace {

// Among k² / 2 ranges, one would fit fewer elements by chance.
constexpr Index kFewestWitnesses = 6;
constexpr Index kMaxWitnesses = 96;
constexpr Index kMaxFaintWitnesses = 1024;  // where Y's rounding all but hides the range
constexpr Index kMaxPrefixSums = 1 << 24;
constexpr Index kLongestSum = 1 << 22;  // whose prefixes take 768 MiB

struct Witness {
  Spot spot;
  double lack;
  double weight;  ///< gives elements of any size an equal say
  double step;    ///< of Y's type, in the sum's units
};

std::vector<Witness> witnesses_of(const Evidence& evidence, const std::vector<Spot>& spots, Index wanted) {
  const Index most = std::clamp(kMaxPrefixSums / (evidence.k() + 1), 4 * kFewestWitnesses, wanted);
  std::vector<Witness> witnesses;
  std::set<std::pair<double, double>> seen;
  for (const Spot spot : spots) {
    const Facts facts = evidence.facts(spot);
    const std::optional<double> sum = implied_sum(facts);
    if (sum && facts.sums.squares > 0 && seen.emplace(likeness(facts.sums), facts.sums.squares).second) {
      const double step = facts.format.spacing(facts.y) / std::abs(facts.affine.scale() * facts.finish.out_scale);
      witnesses.push_back({spot, facts.sums.value - *sum, 1 / std::sqrt(facts.sums.squares), step});
    }
    if (std::ssize(witnesses) == most) break;
  }
  return witnesses;
}

/// Whether none of the k² / 2 ranges would by chance leave so small a share of the misfit of independent errors.
bool is_beyond_chance(double share_left, Index independent, Index k) {
  return -std::log2(share_left) * static_cast<double>(independent) / 2 > kDecisiveBits + 2 * std::log2(k) - 1;
}

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

class Search {
 public:
  Search(const Evidence& evidence, const std::vector<Witness>& witnesses)
      : k_(evidence.k()), count_(std::ssize(witnesses)), prefixes_((k_ + 1) * count_) {
    for (Index i = 0; i < count_; ++i) {
      const auto [spot, lack, weight, step] = witnesses[i];
      lack_.push_back(lack * weight);
      for (const Nonzero& w : read_nonzeros(evidence.w(spot.token), spot.row)) {
        prefixes_[(w.column + 1) * count_ + i] = w.value * evidence.x().at(spot.token, w.column) * weight;
      }
    }
    for (Index i = count_; i < std::ssize(prefixes_); ++i) prefixes_[i] += prefixes_[i - count_];
    remove_the_whole_sum();
  }

  /// From here on it looks for a range that is added twice.
  void negate() {
    for (double& lack : lack_) lack = -lack;
  }

  /// Empty unless a range fits far better than a constant factor does. That need not be beyond chance if it is
  /// `confirmed_later`, by mending the bad elements.
  std::optional<Range> best(bool confirmed_later) const {
    Range best = refined(best_window());
    for (const Range start : {best_end(0), best_begin(k_)}) keep_better(best, refined(start));
    const double share_left = misfit(best) / misfit({0, 0});
    const bool fits = (confirmed_later && share_left < 0.25) || is_beyond_chance(share_left, count_ - 1, k_);
    return fits && helps_most(best) ? std::optional(best) : std::nullopt;
  }

  /// What the range leaves of one witness's lack.
  double left_by(Range range, Index witness) const {
    return prefix(range.end)[witness] - prefix(range.begin)[witness] - lack_[witness];
  }

  /// Zero weights hide where a range ends. Of the places that fit as well, a tile would end at the roundest.
  Index roundest_like(Index place) const {
    const auto is_alike = [&](Index other) {
      return other <= k_ && std::equal(prefix(place), prefix(place) + count_, prefix(other));
    };
    if (is_alike(k_)) return k_;
    for (Index step = Index{1} << 40; step > 1; step /= 2) {
      for (const Index other : {place / step * step, place / step * step + step}) {
        if (is_alike(other)) return other;
      }
    }
    return place;
  }

 private:
  const double* prefix(Index end) const { return &prefixes_[end * count_]; }

  /// With products of one sign, all ranges of one length have much the same sum. Only what is left tells them apart.
  void remove_the_whole_sum() {
    const std::vector<double> whole(prefix(k_), prefix(k_) + count_);
    const double energy = std::inner_product(whole.begin(), whole.end(), whole.begin(), 0.0);
    if (energy == 0) return;
    const auto remove_from = [&](double* vector) {
      const double share = std::inner_product(whole.begin(), whole.end(), vector, 0.0) / energy;
      for (Index i = 0; i < count_; ++i) vector[i] -= share * whole[i];
    };
    remove_from(lack_.data());
    for (Index end = 0; end <= k_; ++end) remove_from(&prefixes_[end * count_]);
  }

  double misfit(Range range) const {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index i = 0; i < count_; ++i) sum += left_by(range, i) * left_by(range, i);
    return sum;
  }

  /// With heavy tails, a range may fit only the few largest lacks.
  bool helps_most(Range range) const {
    Index helped = 0;
    for (Index i = 0; i < count_; ++i) helped += std::abs(left_by(range, i)) < std::abs(lack_[i]) ? 1 : 0;
    return 2 * helped > count_;
  }

  void keep_better(Range& best, Range other) const {
    if (misfit(other) < misfit(best)) best = other;
  }

  /// Of up to eight blocks, for blocks of every size. One of these covers most of any range.
  Range best_window() const {
    Range best{0, 1};
    for (Index block = 1; block < k_; block *= 2) {
      for (Index begin = 0; begin < k_; begin += block) {
        for (Index blocks = block == 1 ? 1 : 5; blocks <= 8; ++blocks)
          keep_better(best, {begin, std::min(k_, begin + blocks * block)});
      }
    }
    return best;
  }

  Range best_end(Index begin) const {
    Range best{begin, k_};
    for (Index end = begin + 1; end < k_; ++end) keep_better(best, {begin, end});
    return best;
  }

  Range best_begin(Index end) const {
    Range best{0, end};
    for (Index begin = 1; begin < end; ++begin) keep_better(best, {begin, end});
    return best;
  }

  Range refined(Range range) const {
    for (int round = 0; round < 2; ++round) range = best_begin(best_end(range.begin).end);
    return range;
  }

  Index k_;
  Index count_;
  std::vector<double> prefixes_;  ///< [k + 1][witnesses]
  std::vector<double> lack_;
};

/// Whether the range accounts for some of a witness's error, and has products too large for an adder to drop.
bool bears_out(const Evidence& evidence, const Witness& witness, Range range, Cause cause) {
  const Facts facts = evidence.facts(witness.spot);
  const double peak = facts.sums.likely_peak() + facts.affine.addends() / std::abs(facts.affine.scale());
  const double of_run = std::min(peak, std::sqrt(facts.summing.run * facts.sums.squares));
  const double droppable = 2 * kRounding * peak + facts.summing.cut * of_run;
  double sum = 0;
  double beyond = 0;
  for (const Nonzero& w : read_nonzeros(evidence.w(witness.spot.token), witness.spot.row)) {
    if (w.column < range.begin || w.column >= range.end) continue;
    const double product = w.value * evidence.x().at(witness.spot.token, w.column);
    sum += cause == Cause::missing_k ? product : -product;
    if (product != 0) beyond += std::abs(product) - droppable;
  }
  return beyond > 0 && std::abs(witness.lack - sum) < std::abs(witness.lack);
}

/// Honest errors can be alike along a token or a row. So what each line of the shorter side shares is set aside, and
/// only the lines of the other count as independent. Medians keep one large error from deciding.
bool is_proven(const Evidence& evidence, const std::vector<Witness>& witnesses, const Search& search, Range range,
               Cause cause) {
  std::map<Index, std::vector<Index>> tokens;
  std::map<Index, std::vector<Index>> rows;
  for (Index i = 0; i < std::ssize(witnesses); ++i) {
    tokens[witnesses[i].spot.token].push_back(i);
    rows[witnesses[i].spot.row].push_back(i);
  }
  const auto& lines = tokens.size() < rows.size() ? tokens : rows;
  const auto typical_left_by = [&](Range tried) {
    std::vector<double> squares;
    for (const auto& [line, members] : lines) {
      double mean = 0;
      for (const Index i : members) mean += search.left_by(tried, i) / static_cast<double>(members.size());
      for (const Index i : members)
        squares.push_back(std::pow(search.left_by(tried, i) - (members.size() > 1 ? mean : 0), 2));
    }
    return median(squares);
  };
  const Index means = std::ranges::count_if(lines, [](const auto& line) { return line.second.size() > 1; });
  const Index independent =
      std::min<Index>(std::max(std::ssize(tokens), std::ssize(rows)), std::ssize(witnesses) - means) - 1;
  // Rounding to Y's type also drops what sums differ by, if that is less than a step.
  std::vector<double> roundings;
  roundings.reserve(witnesses.size());
  for (const Witness& witness : witnesses) roundings.push_back(std::pow(witness.step / 2 * witness.weight, 2));
  const double lack = typical_left_by({0, 0});
  if (lack <= median(roundings) || !is_beyond_chance(typical_left_by(range) / lack, independent, evidence.k()))
    return false;
  return 2 * std::ranges::count_if(witnesses,
                                   [&](const Witness& one) { return bears_out(evidence, one, range, cause); }) >
         std::ssize(witnesses);
}

/// Whether Y's rounding is enough of what a constant factor leaves to blind a few witnesses, but not so much of it that
/// these can't see either. It spares the long search.
bool may_hide_in_rounding(const Evidence& evidence, const std::vector<Witness>& witnesses) {
  double lacks = 0;
  double along_sums = 0;
  double sums = 0;
  double rounding = 0;
  for (const auto& [spot, lack, weight, step] : witnesses) {
    const Facts facts = evidence.facts(spot);
    lacks += std::pow(lack * weight, 2);
    along_sums += lack * facts.sums.value * weight * weight;
    sums += std::pow(facts.sums.value * weight, 2);
    rounding += std::pow(step * weight, 2) / 12;
  }
  const double share = rounding / (lacks - along_sums * along_sums / sums);
  return share > 0.1 && is_beyond_chance(share, std::ssize(witnesses), evidence.k());
}

/// Sums the whole product again without the range. Elements that were ok may have had no fault.
bool mends_the_bad(const Evidence& evidence, Range range, Cause cause) {
  const Inputs& inputs = evidence.inputs();
  const Tensor x = copy_to(inputs.x, cpu(), inputs.options.stream);
  for (Index first = 0, size = x.size(); first < size; first += evidence.k()) {
    for (Index column = range.begin; column < range.end; ++column)
      store_bits(x.data, bit_width(x.dtype), first + column, 0);
  }
  const Product without({inputs.w, inputs.batched, x, {}, inputs.options}, Kept::on_host);
  return evidence.fits([&](Facts& facts, Spot spot) {
    facts.closely = false;
    Facts changed = facts;
    changed.sums = without.rule().sums[spot.token * evidence.m() + spot.row];
    if (cause == Cause::repeated_k) {
      changed.sums = {2 * facts.sums.value - changed.sums.value, 2 * facts.sums.magnitudes - changed.sums.magnitudes,
                      2 * facts.sums.squares - changed.sums.squares};
    }
    if (evidence.is_bad(spot) || (evidence.is_in_region(spot) && is_ok(changed))) facts = changed;
  });
}

std::optional<Diagnosis> find_among(const Evidence& evidence, const std::vector<Witness>& witnesses, bool needs_proof) {
  if (evidence.k() < 2 || evidence.k() > kLongestSum) return {};
  if (std::ssize(witnesses) < kFewestWitnesses) return {};
  Search search(evidence, witnesses);
  for (const Cause cause : {Cause::missing_k, Cause::repeated_k}) {
    if (cause == Cause::repeated_k) search.negate();
    const std::optional<Range> found = search.best(evidence.scrutiny() == Scrutiny::bounds);
    if (!found || (needs_proof && !is_proven(evidence, witnesses, search, *found, cause))) continue;
    Range range{search.roundest_like(found->begin), search.roundest_like(found->end)};
    if (!mends_the_bad(evidence, range, cause)) {
      if (range == *found || !mends_the_bad(evidence, *found, cause)) continue;
      range = *found;
    }
    const bool is_missing = cause == Cause::missing_k;
    return Diagnosis{
        .cause = cause,
        .explanation = fmt::format("The sums {} {} of k = {}{}{}, in {}.", is_missing ? "leave out" : "add",
                                   describe("column", range), evidence.k(), is_missing ? "" : " twice",
                                   range.end == evidence.k() ? ", its tail" : "", describe_region(evidence)),
        .columns = range};
  }
  return {};
}

}  // namespace

std::optional<Diagnosis> find_range_of_k(const Evidence& evidence) {
  std::optional<Diagnosis> found =
      find_among(evidence, witnesses_of(evidence, evidence.bad_sample(), kMaxWitnesses), false);
  if (found || evidence.scrutiny() != Scrutiny::standing_out) return found;
  const std::vector<Witness> many = witnesses_of(evidence, evidence.region_sample(), kMaxFaintWitnesses);
  return may_hide_in_rounding(evidence, many) ? find_among(evidence, many, false) : std::nullopt;
}

std::optional<Diagnosis> find_proven_range_of_k(const Evidence& evidence) {
  return find_among(evidence, witnesses_of(evidence, evidence.bad_sample(), kMaxWitnesses), true);
}

}  // namespace sievemm::verifier
