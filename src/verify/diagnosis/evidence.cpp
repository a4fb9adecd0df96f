#include "verify/diagnosis/evidence.hpp"

#include <algorithm>
#include <random>
#include <set>

#include "core/parallel.hpp"

namespace sievemm::verifier {
namespace {

constexpr Index kSampleSize = 4096;

/// Keeps each of the `seen` spots so far with the same chance, in a random order.
void offer(std::vector<Spot>& sample, Spot spot, Index seen, std::mt19937_64& engine) {
  const auto place = static_cast<Index>(engine() % seen);
  if (seen <= kSampleSize) {
    sample.push_back(spot);
    std::swap(sample.back(), sample[place]);
  } else if (place < kSampleSize) {
    sample[place] = spot;
  }
}

void widen(Range& range, std::int64_t place) {
  range =
      range.size() == 0 ? Range{place, place + 1} : Range{std::min(range.begin, place), std::max(range.end, place + 1)};
}

/// The z > 0 that an activation takes to `value` > 0. There each lies between z / 2 and z.
double before_activation(Gate gate, double value) {
  const Finish activation{gate, 1, {-infinity(), infinity()}};
  Interval z{value, 2 * value};
  for (int halving = 0; halving < 50; ++halving) {
    const double middle = (z.low + z.high) / 2;
    (activation.of(middle) < value ? z.low : z.high) = middle;
  }
  return z.low;
}

bool fails(const Facts& facts, Scrutiny scrutiny) {
  if (scrutiny != Scrutiny::best_rounding) return !is_ok(facts);
  return !same(facts.y, facts.format.stored(Output(facts).judge().reference));
}

}  // namespace

std::optional<double> implied_sum(const Facts& facts) {
  const Finish& finish = facts.finish;
  const bool is_inside =
      facts.format.stored(finish.clamp.low) < facts.y && facts.y < facts.format.stored(finish.clamp.high);
  double z = facts.y / finish.out_scale;
  if (!is_inside || (finish.gate != Gate::none && z <= 0)) return {};
  if (finish.is_smooth()) z = before_activation(finish.gate, z);
  const double sum = (z - facts.affine.of(0)) / facts.affine.scale();
  return is_finite(sum) && is_finite(facts.sums.squares) ? std::optional(sum) : std::nullopt;
}

Evidence::Evidence(const Product& product, const Inputs& inputs, const Rows& y, DType y_dtype, Scrutiny scrutiny)
    : product_(product),
      inputs_(inputs),
      x_(inputs.x, cpu(), inputs.options.stream),
      y_(y),
      y_dtype_(y_dtype),
      scrutiny_(scrutiny),
      bad_(element_count(product.y_shape())) {
#pragma omp parallel for num_threads(team(product.threads())) reduction(+ : bad_count_)
  for (Index index = 0; index < size(); ++index) {
    bad_[index] = static_cast<char>(fails(facts({index / m(), index % m()}), scrutiny));
    bad_count_ += bad_[index];
  }
  for (const Matrix& matrix : inputs.w) w_.push_back(on_host(matrix, inputs.options.stream));
  survey();
}

void Evidence::survey() {
  std::mt19937_64 engine;  // the same draws every time
  Index bad_seen = 0;
  for (Index index = 0; index < size(); ++index) {
    const Spot spot{index / m(), index % m()};
    offer(sample_, spot, index + 1, engine);
    if (!is_bad(spot)) continue;
    offer(bad_sample_, spot, ++bad_seen, engine);
    widen(region_.batch, spot.token / n());
    widen(region_.tokens, spot.token % n());
    widen(region_.rows, spot.row);
  }
  Index inside_seen = 0;
  for (Index index = 0; index < size(); ++index) {
    if (const Spot spot{index / m(), index % m()}; is_in_region(spot))
      offer(region_sample_, spot, ++inside_seen, engine);
  }
}

Facts Evidence::facts(Spot spot) const {
  Facts own = product_.rule().facts(y_, spot.token, spot.row);
  own.closely = scrutiny_ == Scrutiny::standing_out;
  return own;
}

Index Evidence::distinct_bad_count() const {
  std::set<double> kinds;
  for (const Spot spot : bad_sample_) {
    if (const Sums sums = facts(spot).sums; is_finite(sums.value)) kinds.insert(likeness(sums));
  }
  return std::ssize(kinds);
}

bool Evidence::is_in_region(Spot spot) const {
  const auto holds = [](Range range, Index place) { return range.begin <= place && place < range.end; };
  return holds(region_.rows, spot.row) && holds(region_.tokens, spot.token % n()) &&
         holds(region_.batch, spot.token / n());
}

bool Evidence::all(const std::function<bool(Spot)>& test) const {
  // Most causes fail on the first bad element.
  if (!std::ranges::all_of(bad_sample_, test) || !std::ranges::all_of(sample_, test)) return false;
  bool holds = true;
  FirstFailure failure;
#pragma omp parallel for num_threads(team(product_.threads())) reduction(&& : holds)
  for (Index index = 0; index < size(); ++index)
    failure.attempt([&] { holds = holds && test({index / m(), index % m()}); });
  failure.rethrow();
  return holds;
}

std::vector<Facts> Evidence::sampled_facts(const Hypothesis& hypothesis) const {
  std::vector<Facts> sampled;
  for (Index number = 0; number < sample_size(size()); ++number) {
    const Index index = sampled_output(number, size());
    const Spot spot{index / m(), index % m()};
    hypothesis(sampled.emplace_back(facts(spot)), spot);
  }
  return sampled;
}

bool Evidence::fits(const Hypothesis& hypothesis) const {
  const bool each_is_ok = all([&](Spot spot) {
    Facts changed = facts(spot);
    hypothesis(changed, spot);
    return is_ok(changed);
  });
  return each_is_ok && Sample(sampled_facts(hypothesis)).shared_error() == SharedError::none;
}

std::vector<Spot> trials_of(const Evidence& evidence) {
  constexpr std::size_t kTrials = 64;
  const Index matrix = evidence.bad_sample().front().token / evidence.n();
  std::vector<Spot> trials;
  for (const auto* sample : {&evidence.bad_sample(), &evidence.sample()}) {
    const std::size_t most = trials.size() + kTrials / 2;
    for (const Spot spot : *sample) {
      if (spot.token / evidence.n() == matrix && trials.size() < most) trials.push_back(spot);
    }
  }
  return trials;
}

bool is_ok_with(const Evidence& evidence, Spot spot, const std::vector<Nonzero>& row,
                const std::function<double(Index column)>& x_at) {
  Facts facts = evidence.facts(spot);
  facts.summing = evidence.product().rule().summing;  // the row's nonzeros may be others
  facts.sums = {};
  for (const Nonzero& weight : row) {
    const double x = x_at(weight.column);
    const double size = weight.size * weight_in_bounds(x, evidence.x().format);
    facts.sums = {facts.sums.value + weight.value * x, facts.sums.magnitudes + size, facts.sums.squares + size * size};
  }
  return is_ok(facts);
}

}  // namespace sievemm::verifier
