// Errors that are too small to fail any one element, but that too many elements share. docs/internals/accuracy.md has
// the reasons.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "verify/rule.hpp"

namespace sievemm::verifier {

/// A test of many elements is decided once chance would give its result less than once in 2^24 times.
constexpr double kDecisiveBits = 24;

enum class SharedError : std::uint8_t { none, too_small, too_large, rounding, activation };

/// A sign test. It assumes nothing of the errors' sizes, only that an honest element is no likelier to vote yes than
/// no.
struct Votes {
  Index yes = 0;
  Index no = 0;

  bool are_decisive() const;
};

/// Equal sums have equal errors, and so have sums that differ by a sign or a power of two. They count once, by this
/// key.
double likeness(const Sums& sums);

/// The elements that can tell something: finite, and no two alike. It borrows the facts.
class Sample {
 public:
  explicit Sample(std::span<const Facts> facts);

  SharedError shared_error() const;

  /// How many more elements this rounding predicts than the right one. 0 unless it predicts most of them, and no fewer
  /// than a common factor does.
  Index lead_of(Rounding rounding) const;
  /// One with a decisive lead. That is no proof yet: an adder's losses can pass for it.
  std::optional<Rounding> likely_rounding() const;

 private:
  struct Element {
    const Facts* facts;
    double reference;
    double size;    ///< about that of the terms that it was summed from
    double spread;  ///< √Σ(x·w)², in Y's units
  };

  using Prediction = std::function<double(const Element&)>;

  void fit_rival();
  double rival(const Element& element) const;
  bool drifts(SharedError way) const;
  /// Whether Y is nearer to the prediction than to both the reference and the rival.
  Votes votes_for(const Prediction& predict) const;
  Votes votes_for(Rounding rounding) const;
  Index matches(const Prediction& predict) const;

  std::vector<Element> elements_;
  // The rival of any prediction: the common factor and offset that fit Y best, as honest losses can look like either.
  double factor_ = 0;
  double offset_ = 0;
};

}  // namespace sievemm::verifier
