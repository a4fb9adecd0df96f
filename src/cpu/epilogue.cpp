// Each term is a loop of its own over the sums, which are in the cache, so a product pays only for those that it has.
#include "cpu/epilogue.hpp"

#include <algorithm>
#include <array>

#include "core/epilogue.hpp"
#include "cpu/kernels/micro_kernel.hpp"

namespace sievemm::cpu_backend {
namespace {

using ByRow = std::array<float, kPanelRows>;

bool is_one(const epilogue::Vector& factor) { return factor.values == nullptr && factor.number == 1; }

/// Rows past the last get 0.
template <class Value>
ByRow by_row(Range rows, Value value) {
  ByRow values = {};
  for (std::int64_t i = 0; i < rows.size(); ++i) values[i] = value(rows.first + i);
  return values;
}

void scale_and_shift(const Product& product, Range tokens, Range rows, float* sums) {
  const epilogue::Terms& terms = product.terms;
  ByRow bias;
  bias.fill(-0.0F);  // the one value whose addition changes nothing
  if (product.bias != nullptr)
    load_panel({product.bias, 0, product.bias_stride}, product.bias_dtype, {0, 1}, rows, bias.data());

  // An addition gives the same bits, and vectorises where a fused multiply-add is a call.
  if (is_one(terms.alpha) && is_one(terms.w_scale) && is_one(terms.x_scale)) {
    if (product.bias == nullptr) return;
    for (std::int64_t token = tokens.first; token < tokens.end; ++token, sums += kPanelRows) {
      for (int i = 0; i < kPanelRows; ++i) sums[i] += bias[i];
    }
    return;
  }
  const ByRow scale = by_row(rows, [&](std::int64_t row) { return terms.row_scale(row); });
  for (std::int64_t token = tokens.first; token < tokens.end; ++token, sums += kPanelRows) {
    const float token_scale = terms.x_scale.at(token);
    for (int i = 0; i < kPanelRows; ++i) sums[i] = epilogue::scale_and_shift(sums[i], token_scale, scale[i], bias[i]);
  }
}

void add_c(const Product& product, Range tokens, Range rows, float* values) {
  const ByRow beta = by_row(rows, [&](std::int64_t row) { return product.terms.beta.at(row); });
  ByRow c = {};
  for (std::int64_t token = tokens.first; token < tokens.end; ++token, values += kPanelRows) {
    load_panel(product.c, product.c_dtype, {token, token + 1}, rows, c.data());
    for (int i = 0; i < kPanelRows; ++i) values[i] = epilogue::add_c(values[i], beta[i], c[i]);
  }
}

/// Leaves each token's results at the start of its values.
void gate(const Product& product, Range tokens, Range rows, float* values) {
  for (std::int64_t token = 0; token < tokens.size(); ++token, values += kPanelRows) {
    epilogue::with_activation(product.terms.activation, [&](auto activation) {
      for (std::int64_t i = 0; i < rows.size(); i += 2) values[i] = activation(values[i]);
    });
    const bool is_swiglu = product.terms.activation == epilogue::Curve::clamped_swiglu;
    const epilogue::Swiglu& swiglu = product.terms.swiglu;
    for (std::int64_t i = 0; i < rows.size(); i += 2) {
      values[i / 2] = is_swiglu ? swiglu.gate(values[i]) * swiglu.up(values[i + 1]) : values[i] * values[i + 1];
    }
  }
}

}  // namespace

void run_epilogue(const Product& product, Range tokens, Range rows, float* sums) {
  const epilogue::Terms& terms = product.terms;
  const auto apply = [&](auto function) { std::transform(sums, sums + tokens.size() * kPanelRows, sums, function); };
  scale_and_shift(product, tokens, rows, sums);
  if (product.c.data != nullptr) add_c(product, tokens, rows, sums);
  if (terms.gated) {
    gate(product, tokens, rows, sums);
    rows = {rows.first / 2, rows.end / 2};
  } else {
    epilogue::with_activation(terms.activation, apply);
  }
  if (!is_one(terms.out_scale)) apply([scale = terms.out_scale.at(0)](float value) { return scale * value; });
  if (terms.clamps)
    apply([low = terms.low, high = terms.high](float value) { return epilogue::clamp(value, low, high); });
  store_panel(product, tokens, rows, sums);
}

}  // namespace sievemm::cpu_backend
