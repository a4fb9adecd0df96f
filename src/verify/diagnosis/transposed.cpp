// A matrix whose memory was read or written in the other order.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/options.hpp"
#include "verify/diagnosis/causes.hpp"

namespace sievemm::verifier {
namespace {

struct Cell {
  Index line;
  Index place;
};

/// Where an element lands if a matrix is stored in one order and taken in the other. Of a square, it is the transpose.
struct Reordering {
  Index lines;
  Index places;
  bool stored_by_lines;

  Cell operator()(Index line, Index place) const {
    if (stored_by_lines) return {(line * places + place) % lines, (line * places + place) / lines};
    return {(place * lines + line) / places, (place * lines + line) % places};
  }
};

std::vector<Reordering> reorderings(Index lines, Index places) {
  if (lines <= 1 || places <= 1) return {};
  if (lines == places) return {{lines, places, true}};
  return {{lines, places, true}, {lines, places, false}};
}

bool fits_w(const Evidence& evidence, const std::vector<Spot>& trials, Reordering reorder) {
  std::map<Index, std::vector<Nonzero>> rows;
  std::vector<char> is_wanted(evidence.m());
  for (const Spot spot : trials) is_wanted[spot.row] = 1;
  for (Index row = 0; row < evidence.m(); ++row) {
    for (const Nonzero& weight : read_nonzeros(evidence.w(trials.front().token), row)) {
      const Cell cell = reorder(row, weight.column);
      if (is_wanted[cell.line] != 0) rows[cell.line].push_back({cell.place, weight.value, weight.size});
    }
  }
  return std::ranges::all_of(trials, [&](Spot spot) {
    return is_ok_with(evidence, spot, rows[spot.row],
                      [&](Index column) { return evidence.x().at(spot.token, column); });
  });
}

/// The element of one matrix's tokens that `reorder` takes to (token, place), or from it.
double reordered(const Evidence& evidence, const Rows& rows, Reordering reorder, Index token, Index place) {
  const Index own = token % evidence.n();
  const Cell cell = reorder(own, place);
  return rows.at(token - own + cell.line, cell.place);
}

bool fits_x(const Evidence& evidence, const std::vector<Spot>& trials, Reordering reorder) {
  return std::ranges::all_of(trials, [&](Spot spot) {
    return is_ok_with(evidence, spot, read_nonzeros(evidence.w(spot.token), spot.row),
                      [&](Index column) { return reordered(evidence, evidence.x(), reorder, spot.token, column); });
  });
}

bool fits_y(const Evidence& evidence, Reordering reorder) {
  return evidence.fits(
      [&](Facts& facts, Spot spot) { facts.y = reordered(evidence, evidence.y(), reorder, spot.token, spot.row); });
}

Diagnosis transposed(Cause cause, std::string_view what, char letter, bool is_square) {
  return {cause,
          fmt::format("{} transposed: row-major and column-major were mixed up. If that is how it is stored, "
                      "read it the other way round{}{}.",
                      what, command_hint("transpose", {&letter, 1}), is_square ? "" : ", and exchange its two sizes")};
}

}  // namespace

std::optional<Diagnosis> find_transposed(const Evidence& evidence) {
  const Index m = evidence.m();
  const Index n = evidence.n();
  const Index k = evidence.k();
  for (const Reordering reorder : reorderings(n, m)) {
    if (fits_y(evidence, reorder)) return transposed(Cause::transposed_y, "Y was written", 'y', n == m);
  }
  const std::vector<Spot> trials = trials_of(evidence);
  for (const Reordering reorder : reorderings(n, k)) {
    if (fits_x(evidence, trials, reorder)) return transposed(Cause::transposed_x, "X was read", 'x', n == k);
  }
  for (const Reordering reorder : reorderings(m, k)) {
    if (fits_w(evidence, trials, reorder)) return transposed(Cause::transposed_w, "W was read", 'w', m == k);
  }
  return {};
}

}  // namespace sievemm::verifier
