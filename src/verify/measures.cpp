#include "verify/measures.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/view.hpp"

namespace sievemm {
namespace {

using verifier::Finding;
using verifier::Index;

void add_pair(Difference& difference, double a, double b, double step, const CutlassRule& rule) {
  ++difference.elements;
  if (verifier::same(a, b)) return;
  ++difference.differing;
  if (!rule.passes(a, b)) ++difference.cutlass_failures;
  const double gap = fabs(a - b);
  if (!verifier::is_finite(gap)) return;
  difference.total += gap;
  if (gap > difference.largest) {
    difference.largest = gap;
    difference.largest_steps = gap / step;
  }
}

void merge(Difference& into, const Difference& part) {
  into.elements += part.elements;
  into.differing += part.differing;
  into.cutlass_failures += part.cutlass_failures;
  into.total += part.total;
  if (part.largest > into.largest) {
    into.largest = part.largest;
    into.largest_steps = part.largest_steps;
  }
}

double share_of(const Finding& found, double bound) { return found.error() > 0 ? found.error() / bound : 0; }

struct Part {
  Measures measures;
  double max_error = 0;

  void add(const Finding& found, const verifier::Format& format, const CutlassRule& cutlass) {
    const double step = format.spacing(found.reference);
    add_pair(measures.from_rounded, found.value, format.stored(found.reference), step, cutlass);
    raise(found.error(),
          {found.error() / step, share_of(found, found.allowed.worst), share_of(found, found.allowed.usual), {}});
  }

  void raise(double error, const Measures& other) {
    if (error > max_error) {
      max_error = error;
      measures.max_error_steps = other.max_error_steps;
    }
    measures.share_of_bound = std::max(measures.share_of_bound, other.share_of_bound);
    measures.share_of_usual = std::max(measures.share_of_usual, other.share_of_usual);
  }
};

void add_to_cell(ErrorMap::Cell& cell, const Finding& found) {
  if (!found.ok()) cell.verdict = std::max(cell.verdict, found.wrong() ? Verdict::wrong : Verdict::suspect);
  cell.has_stray |= found.outcome == verifier::Outcome::stray_non_finite;
  cell.share_of_usual = std::max(cell.share_of_usual, share_of(found, found.allowed.usual));
}

std::int64_t cell_side(std::int64_t size, int most_cells) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(ceil_div(size, most_cells))));
}

}  // namespace

bool CutlassRule::passes(double a, double b) const {
  if (a == b) return true;
  const double size = fabs(a) + fabs(b);
  return fabs(a - b) < epsilon * (a == 0 || b == 0 || size < nonzero_floor ? nonzero_floor : size);
}

Difference compare(const TensorView& a, const TensorView& b, const CutlassRule& rule, Stream stream) {
  if (a.rank() == 0 || a.shape != b.shape) {
    refuse("Cannot compare: the results are {} and {}. Give two of one shape, with at least one dimension.",
           to_string(a.shape), to_string(b.shape));
  }
  verifier::check_result(a, a.shape);
  verifier::check_result(b, a.shape);
  const verifier::Operand first(a, cpu(), stream);
  const verifier::Operand second(b, cpu(), stream);
  Difference difference;
  for (Index token = 0, tokens = verifier::row_count(a.shape); token < tokens; ++token) {
    for (Index row = 0; row < a.shape.back(); ++row) {
      const double one = first.rows().at(token, row);
      const double other = second.rows().at(token, row);
      const double size = fmin(fabs(one), fabs(other));
      add_pair(difference, one, other, fmax(first.rows().format.spacing(size), second.rows().format.spacing(size)),
               rule);
    }
  }
  return difference;
}

Measures verifier::measure(const Product& product, const Rows& y, const CutlassRule& cutlass) {
  constexpr Index kPartOutputs = 4096;  // fixed, so that the total does not depend on the threads
  const Rule& rule = product.rule();
  const Index m = rule.operation.outputs();
  const Index outputs = element_count(product.y_shape());
  std::vector<Part> parts(ceil_div(outputs, kPartOutputs));
#pragma omp parallel for num_threads(team(product.threads()))
  for (Index first = 0; first < outputs; first += kPartOutputs) {
    for (Index index = first; index < std::min(outputs, first + kPartOutputs); ++index) {
      parts[first / kPartOutputs].add(Output(rule.facts(y, index / m, index % m)).judge(), y.format, cutlass);
    }
  }
  Part total;
  for (const Part& part : parts) {
    total.raise(part.max_error, part.measures);
    merge(total.measures.from_rounded, part.measures.from_rounded);
  }
  return total.measures;
}

ErrorMap verifier::map_errors(const Product& product, const Rows& y, int most_cells) {
  const Rule& rule = product.rule();
  ErrorMap map{.tokens = row_count(product.y_shape()), .rows = rule.operation.outputs()};
  map.cell_tokens = cell_side(map.tokens, most_cells);
  map.cell_rows = cell_side(map.rows, most_cells);
  map.cells.assign(ceil_div(map.tokens, map.cell_tokens),
                   std::vector<ErrorMap::Cell>(ceil_div(map.rows, map.cell_rows)));
#pragma omp parallel for num_threads(team(product.threads()))
  for (Index first = 0; first < map.rows; first += map.cell_rows) {
    for (Index token = 0; token < map.tokens; ++token) {
      ErrorMap::Cell& cell = map.cells[token / map.cell_tokens][first / map.cell_rows];
      for (Index row = first; row < std::min<Index>(map.rows, first + map.cell_rows); ++row) {
        add_to_cell(cell, Output(rule.facts(y, token, row)).judge());
      }
    }
  }
  return map;
}

}  // namespace sievemm
