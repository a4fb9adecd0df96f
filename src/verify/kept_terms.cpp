#include "verify/kept_terms.hpp"

#include <vector>

#include "api/operands.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::verifier {
namespace {

/// `count` values in row-major order. Fewer repeat: one serves all, and [m] serves every matrix of a batch.
std::vector<double> spread(const Factor& factor, std::int64_t count, Stream stream) {
  std::vector<double> values(count, factor.number);
  if (!factor.tensor) return values;
  const Tensor given = copy_to(*factor.tensor, cpu(), stream);
  const Format format = format_of(given.dtype, "A term");
  for (std::int64_t i = 0, size = given.size(); i < count; ++i) values[i] = format.load(given.data, i % size);
  return values;
}

template <class Element>
Tensor copy_of(const std::vector<Element>& elements, Device device, Stream stream) {
  return copy_to({elements.data(), DType::u8, {std::ssize(elements), sizeof(Element)}}, device, stream);
}

std::vector<RowTerms> row_terms(const RunOptions& run, std::int64_t count, Stream stream) {
  const std::vector<double> scales = spread(run.w_scale, count, stream);
  const std::vector<double> betas = spread(run.beta, count, stream);
  const std::vector<double> biases = spread(run.bias ? Factor(*run.bias) : Factor(0), count, stream);
  std::vector<RowTerms> rows(count);
  for (std::int64_t row = 0; row < count; ++row) rows[row] = {scales[row], betas[row], biases[row]};
  return rows;
}

Gate gate_of(Activation activation) {
  switch (activation) {
    case Activation::relu: return Gate::relu;
    case Activation::gelu: return Gate::gelu;
    case Activation::gelu_tanh: return Gate::gelu_tanh;
    case Activation::silu: return Gate::silu;
    case Activation::none: break;
  }
  return Gate::none;
}

}  // namespace

KeptTerms::KeptTerms(const Request& request, Device device) {
  const RunOptions& run = request.run;
  const Stream stream = request.options.stream;
  const std::int64_t tokens = row_count(request.x.shape);
  const std::int64_t batch = std::ssize(request.w);
  const std::int64_t m = request.w.front().rows();
  x_scales_ = copy_of(spread(run.x_scale, tokens, stream), device, stream);
  rows_ = copy_of(row_terms(run, batch * m, stream), device, stream);
  if (!run.beta.is(0)) {
    c_values_ = copy_to(*run.c, device, stream);
    c_.emplace(c_values_, device, stream);
  }
  const Interval clamp = run.clamp ? Interval{run.clamp->low, run.clamp->high} : Interval{-infinity(), infinity()};
  operation_ = {.alpha = spread(run.alpha, 1, stream).front(),
                .x_scales = x_scales_.as<double>(),
                .rows = rows_.as<RowTerms>(),
                .c = c_ ? c_->rows() : Rows{},
                .finish = {gate_of(run.activation), spread(run.out_scale, 1, stream).front(), clamp},
                .is_plain = leaves_sums_alone(run),
                .tokens_each = tokens / batch,
                .m = m,
                .gated = run.gated};
}

}  // namespace sievemm::verifier
