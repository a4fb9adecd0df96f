// Rows, tokens or columns that changed places in pairs, as when one bit of an index is wrong.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "verify/diagnosis/causes.hpp"

namespace sievemm::verifier {
namespace {

/// The last one has none if the size is odd.
Index partner(Index place, Index distance, Index size) { return (place ^ distance) < size ? place ^ distance : place; }

std::string pairs_at(Index distance) {
  return fmt::format("in pairs: 0 with {}, {} with {}, and so on", distance, distance == 1 ? 2 : 1,
                     distance == 1 ? 3 : distance + 1);
}

/// Either the finished outputs changed places, or only their sums did, before the terms were applied.
bool fits_outputs(const Evidence& evidence, const std::function<Spot(Spot)>& other_of) {
  return std::ranges::any_of(std::array{true, false}, [&](bool finished) {
    return evidence.fits([&](Facts& facts, Spot spot) {
      const Spot other = other_of(spot);
      if (!evidence.is_in_region(spot) && !evidence.is_in_region(other)) return;
      const Facts own = facts;
      facts = evidence.facts(other);
      facts.y = own.y;
      if (!finished) facts.affine = own.affine;
    });
  });
}

bool fits_columns(const Evidence& evidence, const std::vector<Spot>& trials, Index distance) {
  return std::ranges::all_of(trials, [&](Spot spot) {
    return is_ok_with(evidence, spot, read_nonzeros(evidence.w(spot.token), spot.row), [&](Index column) {
      return evidence.x().at(spot.token, partner(column, distance, evidence.k()));
    });
  });
}

}  // namespace

std::optional<Diagnosis> find_swapped(const Evidence& evidence) {
  const Index m = evidence.m();
  const Index n = evidence.n();
  const std::string where = describe_region(evidence);
  for (Index distance = 1; distance < m; distance *= 2) {
    if (fits_outputs(evidence, [&](Spot spot) { return Spot{spot.token, partner(spot.row, distance, m)}; }))
      return Diagnosis{Cause::swapped_rows, fmt::format("In {}, rows are swapped {}.", where, pairs_at(distance))};
  }
  for (Index distance = 1; distance < n; distance *= 2) {
    const auto other_of = [&](Spot spot) {
      return Spot{spot.token / n * n + partner(spot.token % n, distance, n), spot.row};
    };
    if (fits_outputs(evidence, other_of))
      return Diagnosis{Cause::swapped_tokens, fmt::format("In {}, tokens are swapped {}.", where, pairs_at(distance))};
  }
  const std::vector<Spot> trials = trials_of(evidence);
  for (Index distance = 1; distance < evidence.k(); distance *= 2) {
    if (!fits_columns(evidence, trials, distance)) continue;
    return Diagnosis{
        Cause::swapped_columns,
        fmt::format("The columns of W or of X are swapped {}. Each weight meets the wrong input.", pairs_at(distance))};
  }
  return {};
}

}  // namespace sievemm::verifier
