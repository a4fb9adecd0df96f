#include "cpu/sums.hpp"

#include <algorithm>
#include <array>

#include "cpu/epilogue.hpp"
#include "cpu/kernels/micro_kernel.hpp"

namespace sievemm::cpu_backend {
namespace {

/// From [rows][pitch] to [tokens][32].
template <class Number>
void transpose(const Number* from, std::int64_t rows, std::int64_t pitch, std::int64_t tokens, Number* to) {
  if (rows < kPanelRows) std::fill_n(to, tokens * kPanelRows, 0);
  for (std::int64_t token = 0; token < tokens; ++token) {
    for (std::int64_t row = 0; row < rows; ++row) to[token * kPanelRows + row] = from[row * pitch + token];
  }
}

}  // namespace

void Sums::clear() const {
  std::fill_n(values, count, 0.0F);
  if (totals != nullptr) std::fill_n(totals, count, 0);
}

void Sums::carry() const {
  if (totals == nullptr) return;
  std::transform(totals, totals + count, values, totals,
                 [](std::int32_t total, float sum) { return total + static_cast<std::int32_t>(sum); });
  std::fill_n(values, count, 0.0F);
}

void Sums::finish_panel(const Product& product, Range tokens, Range rows) const {
  if (totals != nullptr) {
    if (product.sums_are_final && product.y_dtype == DType::s32) return store_panel(product, tokens, rows, totals);
    std::copy_n(totals, tokens.size() * kPanelRows, values);
  }
  run_epilogue(product, tokens, rows, values);
}

void Sums::finish_rows(const Product& product, Range tokens, Range rows, std::int64_t pitch) const {
  constexpr std::int64_t kTokens = 32;
  std::array<float, kTokens * kPanelRows> panel_values;
  std::array<std::int32_t, kTokens * kPanelRows> panel_totals;
  const Sums panel{panel_values.data(), totals != nullptr ? panel_totals.data() : nullptr};
  for (std::int64_t row = rows.first; row < rows.end; row += kPanelRows) {
    for (std::int64_t token = tokens.first; token < tokens.end; token += kTokens) {
      const Range some_rows = rows.piece(row, kPanelRows);
      const Range some_tokens = tokens.piece(token, kTokens);
      const std::int64_t first = (row - rows.first) * pitch + token - tokens.first;
      if (totals != nullptr) {
        transpose(totals + first, some_rows.size(), pitch, some_tokens.size(), panel.totals);
      } else {
        transpose(values + first, some_rows.size(), pitch, some_tokens.size(), panel.values);
      }
      panel.finish_panel(product, some_tokens, some_rows);
    }
  }
}

}  // namespace sievemm::cpu_backend
