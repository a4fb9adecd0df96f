// The reference on the CPU visits only the nonzeros, so a large sparse matrix costs no more than it holds.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "verify/engine.hpp"
#include "verify/operand.hpp"

namespace sievemm::verifier {
namespace {

constexpr int kLanes = 8;                // tokens summed side by side
constexpr std::int64_t kPanelRows = 16;  // rows that share a group of tokens while it is in the cache

struct Column {
  std::array<float, kLanes> values;
  std::array<float, kLanes> sizes;
};

/// kLanes tokens of X, transposed.
struct TokenGroup {
  std::vector<Column> columns;
  std::array<std::vector<std::int64_t>, kLanes> non_finite_columns;
};

/// Returns the largest integer_size().
double read_tokens(const Rows& x, std::int64_t first, std::int64_t count, TokenGroup& group) {
  double largest = 0;
  for (int lane = 0; lane < count; ++lane) {
    for (std::int64_t column = 0; column < std::ssize(group.columns); ++column) {
      const double value = x.at(first + lane, column);
      group.columns[column].values[lane] = static_cast<float>(value);
      group.columns[column].sizes[lane] = static_cast<float>(weight_in_bounds(value, x.format));
      if (!is_finite(value)) group.non_finite_columns[lane].push_back(column);
      largest = std::max(largest, integer_size(value));
    }
  }
  return largest;
}

bool has_zero_among(const std::vector<Nonzero>& row, const std::vector<std::int64_t>& columns) {
  return std::ranges::any_of(
      columns, [&](std::int64_t column) { return !std::ranges::binary_search(row, column, {}, &Nonzero::column); });
}

/// A row's sums with each token of a group, in a form that the compiler turns into vectors.
std::array<Sums, kLanes> sum_row(const std::vector<Nonzero>& row, const TokenGroup& group) {
  std::array<double, kLanes> values{};
  std::array<double, kLanes> magnitudes{};
  std::array<double, kLanes> squares{};
  for (const Nonzero& weight : row) {
    const Column& x = group.columns[weight.column];
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) {
      const double size = weight.size * x.sizes[lane];
      values[lane] += weight.value * x.values[lane];
      magnitudes[lane] += size;
      squares[lane] += size * size;
    }
  }
  std::array<Sums, kLanes> sums{};
  for (int lane = 0; lane < kLanes; ++lane) {
    if (has_zero_among(row, group.non_finite_columns[lane])) squares[lane] = std::numeric_limits<double>::quiet_NaN();
    sums[lane] = {values[lane], magnitudes[lane], squares[lane]};
  }
  return sums;
}

/// Sums rows from `first` on, and returns their largest integer_size().
double sum_panel(const Matrix& w, std::int64_t first, const std::vector<TokenGroup>& groups, std::int64_t tokens,
                 Totals totals) {
  const std::int64_t count = std::min(kPanelRows, w.rows() - first);
  std::array<std::vector<Nonzero>, kPanelRows> rows;
  double largest = 0;
  for (std::int64_t row = 0; row < count; ++row) {
    rows[row] = read_nonzeros(w, first + row);
    totals.nonzeros[first + row] = static_cast<float>(rows[row].size());
    for (const Nonzero& weight : rows[row]) largest = std::max(largest, integer_size(weight.value));
  }
  for (std::int64_t token = 0; token < tokens; token += kLanes) {
    for (std::int64_t row = 0; row < count; ++row) {
      const std::array<Sums, kLanes> lanes = sum_row(rows[row], groups[token / kLanes]);
      for (int lane = 0; lane < kLanes && token + lane < tokens; ++lane) {
        totals.sums[(token + lane) * w.rows() + first + row] = lanes[lane];
      }
    }
  }
  return largest;
}

}  // namespace

IntegerSizes sum_on_cpu(const Matrix& matrix, const Rows& x, std::int64_t tokens, Totals totals, const Place& place) {
  const Matrix w = on_host(matrix, place.stream);
  std::vector<TokenGroup> groups(ceil_div(tokens, kLanes));
  for (TokenGroup& group : groups) group.columns.resize(w.columns());

  double in_w = 0;
  double in_x = 0;
  FirstFailure failure;
#pragma omp parallel num_threads(team(place.threads)) reduction(max : in_w, in_x)
  {
#pragma omp for
    for (std::int64_t first = 0; first < tokens; first += kLanes) {
      const std::int64_t count = std::min<std::int64_t>(kLanes, tokens - first);
      failure.attempt([&] { in_x = std::max(in_x, read_tokens(x, first, count, groups[first / kLanes])); });
    }
#pragma omp for schedule(dynamic)
    for (std::int64_t first = 0; first < w.rows(); first += kPanelRows) {
      failure.attempt([&] { in_w = std::max(in_w, sum_panel(w, first, groups, tokens, totals)); });
    }
  }
  failure.rethrow();
  return {static_cast<float>(in_w), static_cast<float>(in_x)};
}

Survey judge_on_cpu(const Rule& rule, const Rows& y, std::int64_t outputs, const Place& place) {
  Tally total{};
#pragma omp parallel num_threads(team(place.threads))
  {
    Tally own{};
#pragma omp for nowait
    for (std::int64_t index = 0; index < outputs; ++index) own.add(rule, y, index);
#pragma omp critical(sievemm_tally)
    total.merge(own);
  }
  std::vector<Facts> sample(sample_size(outputs));
  for (Index number = 0; number < std::ssize(sample); ++number)
    sample[number] = sampled_facts(rule, y, number, outputs);
  return {total, std::move(sample)};
}

}  // namespace sievemm::verifier
