// The reference on the CPU visits only the nonzeros, so a large sparse matrix costs no more than it holds.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "sievemm/memory.hpp"
#include "verify/engine.hpp"
#include "verify/operand.hpp"

namespace sievemm::verifier {
namespace {

constexpr int kLanes = 8;                // tokens summed side by side
constexpr std::int64_t kPanelRows = 16;  // rows that share a group of tokens while it is in the cache

struct Nonzero {
  std::int64_t column;
  double value;
};

/// kLanes tokens of X, transposed.
struct TokenGroup {
  std::vector<std::array<float, kLanes>> columns;
  std::array<std::vector<std::int64_t>, kLanes> non_finite_columns;
};

std::vector<Nonzero> read_nonzeros(const Matrix& w, std::int64_t row) {
  const Format format = format_of(w.dtype(), "W");
  std::vector<Nonzero> nonzeros;
  const auto keep = [&](std::int64_t column, double value) {
    if (value != 0) nonzeros.push_back({column, value});
  };
  if (const auto* csr = std::get_if<CsrForm>(&w.form())) {
    const auto start = [&](std::int64_t of) {
      return of < w.rows() ? static_cast<std::int64_t>(load_bits(csr->row_offsets.data, 64, of)) : csr->values.shape[0];
    };
    for (std::int64_t entry = start(row), end = start(row + 1); entry < end; ++entry) {
      keep(static_cast<std::int64_t>(load_bits(csr->columns.data, 32, entry)), load(csr->values.data, format, entry));
    }
    return nonzeros;
  }
  std::vector<char> dense(byte_size(w.dtype(), w.columns()));
  w.read_row(row, 0, w.columns(), dense.data());
  for (std::int64_t column = 0; column < w.columns(); ++column) keep(column, load(dense.data(), format, column));
  return nonzeros;
}

/// Returns whether all the values are integers.
bool read_tokens(const Rows& x, std::int64_t first, std::int64_t count, TokenGroup& group) {
  bool integers = true;
  for (int lane = 0; lane < count; ++lane) {
    for (std::int64_t column = 0; column < std::ssize(group.columns); ++column) {
      const double value = x.at(first + lane, column);
      group.columns[column][lane] = static_cast<float>(value);
      if (!is_finite(value)) group.non_finite_columns[lane].push_back(column);
      integers = integers && !has_fraction(value);
    }
  }
  return integers;
}

bool has_zero_among(const std::vector<Nonzero>& row, const std::vector<std::int64_t>& columns) {
  return std::ranges::any_of(
      columns, [&](std::int64_t column) { return !std::ranges::binary_search(row, column, {}, &Nonzero::column); });
}

/// Sums::add over a row for each token of a group, in a form that the compiler turns into vectors.
std::array<Sums, kLanes> sum_row(const std::vector<Nonzero>& row, const TokenGroup& group) {
  std::array<double, kLanes> values{};
  std::array<double, kLanes> magnitudes{};
  std::array<double, kLanes> squares{};
  for (const Nonzero& weight : row) {
    const std::array<float, kLanes>& x = group.columns[weight.column];
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) {
      const double product = weight.value * x[lane];
      values[lane] += product;
      magnitudes[lane] += std::abs(product);
      squares[lane] += product * product;
    }
  }
  std::array<Sums, kLanes> sums{};
  for (int lane = 0; lane < kLanes; ++lane) {
    if (has_zero_among(row, group.non_finite_columns[lane])) squares[lane] = std::numeric_limits<double>::quiet_NaN();
    sums[lane] = {values[lane], magnitudes[lane], squares[lane]};
  }
  return sums;
}

/// Sums rows from `first` on, and returns whether they and their biases are all integers.
bool sum_panel(const Matrix& w, const Rows& bias, std::int64_t first, const std::vector<TokenGroup>& groups,
               const Sizes& sizes, Sums* sums) {
  const std::int64_t count = std::min(kPanelRows, sizes.m - first);
  std::array<std::vector<Nonzero>, kPanelRows> rows;
  std::array<double, kPanelRows> biases{};
  for (std::int64_t row = 0; row < count; ++row) {
    rows[row] = read_nonzeros(w, first + row);
    if (bias.data != nullptr) biases[row] = bias.at(0, first + row);
  }
  for (std::int64_t token = 0; token < sizes.tokens; token += kLanes) {
    for (std::int64_t row = 0; row < count; ++row) {
      std::array<Sums, kLanes> lanes = sum_row(rows[row], groups[token / kLanes]);
      for (int lane = 0; lane < kLanes && token + lane < sizes.tokens; ++lane) {
        lanes[lane].add(biases[row], 1);
        sums[(token + lane) * sizes.m + first + row] = lanes[lane];
      }
    }
  }
  const auto row_has_fraction = [](const auto& row) { return std::ranges::any_of(row, has_fraction, &Nonzero::value); };
  return std::ranges::none_of(rows, row_has_fraction) && std::ranges::none_of(biases, has_fraction);
}

}  // namespace

bool sum_on_cpu(const Operands& operands, const Sizes& sizes, Sums* sums, const Place& place) {
  Matrix w = operands.w;
  if (w.device().is_cuda()) w = copy_to(std::get<DenseForm>(w.form()).values, cpu(), place.stream);
  std::vector<TokenGroup> groups(ceil_div(sizes.tokens, kLanes));
  for (TokenGroup& group : groups) group.columns.resize(sizes.k);

  bool integers = true;
#pragma omp parallel num_threads(place.threads) reduction(&& : integers)
  {
#pragma omp for
    for (std::int64_t first = 0; first < sizes.tokens; first += kLanes) {
      const std::int64_t count = std::min<std::int64_t>(kLanes, sizes.tokens - first);
      integers = read_tokens(operands.x, first, count, groups[first / kLanes]) && integers;
    }
#pragma omp for schedule(dynamic)
    for (std::int64_t first = 0; first < sizes.m; first += kPanelRows) {
      integers = sum_panel(w, operands.bias, first, groups, sizes, sums) && integers;
    }
  }
  return integers;
}

Tally judge_on_cpu(const Rule& rule, const Sums* sums, const Rows& y, const Sizes& sizes, const Place& place) {
  Tally total{};
#pragma omp parallel num_threads(place.threads)
  {
    Tally own{};
#pragma omp for nowait
    for (std::int64_t index = 0; index < sizes.tokens * sizes.m; ++index) {
      own.add(rule, sums[index], y.format, y.at(index / sizes.m, index % sizes.m), index);
    }
#pragma omp critical(sievemm_tally)
    total.merge(own);
  }
  return total;
}

}  // namespace sievemm::verifier
