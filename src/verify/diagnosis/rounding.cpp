// A result that is converted to Y's type in another way than to nearest even.
#include <fmt/core.h>

#include <utility>

#include "verify/diagnosis/causes.hpp"

namespace sievemm::verifier {

std::optional<Diagnosis> find_rounding(const Evidence& evidence) {
  constexpr Index kFewest = 4;
  const std::vector<Facts> facts = evidence.sampled_facts([](Facts&, Spot) {});
  const Sample sample(facts);
  for (const auto& way : {std::pair{Rounding::nearest_away, "rounded with ties away from zero"},
                          {Rounding::toward_zero, "truncated toward zero"},
                          {Rounding::down, "rounded down"},
                          {Rounding::up, "rounded up"},
                          {Rounding::away_from_zero, "rounded away from zero"}}) {
    const Hypothesis hypothesis = [&](Facts& changed, Spot) { changed.format.rounding = way.first; };
    if (sample.lead_of(way.first) < kFewest || !evidence.fits(hypothesis)) continue;
    return Diagnosis{way.first == Rounding::toward_zero ? Cause::truncation : Cause::rounding_mode,
                     fmt::format("The results are {} on their way to {}. The conversion must round to nearest even.",
                                 way.second, name(evidence.y_dtype()))};
  }
  return {};
}

}  // namespace sievemm::verifier
