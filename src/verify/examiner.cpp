#include <array>

#include "core/fail.hpp"
#include "sievemm/examine.hpp"
#include "verify/diagnosis/second_look.hpp"
#include "verify/measures.hpp"

namespace sievemm {

using verifier::Request;

std::string_view name(Cause cause) {
  constexpr std::array kNames{"tf32",
                              "fast_accumulation",
                              "f16_accumulation",
                              "rounded_partials",
                              "round_before_bias",
                              "sums_through_f32",
                              "transposed_w",
                              "transposed_x",
                              "transposed_y",
                              "swapped_rows",
                              "swapped_tokens",
                              "swapped_columns",
                              "bias_axis",
                              "scale_axis",
                              "missing_scale",
                              "missing_term",
                              "doubled_scale",
                              "doubled_term",
                              "misplaced_term",
                              "wrong_activation",
                              "constant_scale",
                              "constant_offset",
                              "missing_k",
                              "repeated_k",
                              "stale_accumulator",
                              "truncation",
                              "rounding_mode",
                              "unwritten",
                              "nibble_order",
                              "wrong_group",
                              "wrong_zero_point",
                              "edge",
                              "tile",
                              "unknown"};
  static_assert(kNames.size() == static_cast<std::size_t>(Cause::unknown) + 1);
  return kNames.at(static_cast<std::size_t>(cause));
}

struct Examiner::State {
  verifier::Product product;
  verifier::Inputs inputs;

  explicit State(const Request& request) : product(request, verifier::Kept::on_host), inputs(request) {}

  ConstTensor as_judged(const TensorView& y) const {
    return verifier::as_judged(y, inputs.w.front().dtype(), inputs.x.dtype, inputs.options);
  }

  verifier::Operand on_host(const TensorView& y) const {
    verifier::check_result(y, product.y_shape());
    return {y, cpu(), inputs.options.stream};
  }
};

Examiner::Examiner(const Matrix& w, const TensorView& x, const RunOptions& run, const VerifyOptions& options)
    : state_(std::make_shared<const State>(Request{{&w, 1}, false, x, run, options})) {}

Examiner::Examiner(std::span<const Matrix> w, const TensorView& x, const RunOptions& run, const VerifyOptions& options)
    : state_(std::make_shared<const State>(Request{w, true, x, run, options})) {}

Verification Examiner::judge(const TensorView& y) const {
  const ConstTensor judged = state_->as_judged(y);
  const verifier::FirstLook first = state_->product.judge(judged, state_->inputs.options.stream);
  if (verifier::is_final(first)) return first.verification;
  return verifier::second_look(state_->product, state_->inputs, judged, first).verification;
}

Measures Examiner::measure(const TensorView& y, const CutlassRule& rule) const {
  const ConstTensor judged = state_->as_judged(y);
  const verifier::Operand result = state_->on_host(judged);
  return y.size() > 0 ? verifier::measure(state_->product, result.rows(), rule) : Measures{};
}

std::optional<Diagnosis> Examiner::diagnose(const TensorView& y) const { return examine(y).diagnosis; }

Examination Examiner::examine(const TensorView& y) const {
  const ConstTensor judged = state_->as_judged(y);
  const verifier::FirstLook first = state_->product.judge(judged, state_->inputs.options.stream);
  return verifier::second_look(state_->product, state_->inputs, judged, first);
}

ErrorMap Examiner::map(const TensorView& y, int most_cells) const {
  if (most_cells < 1) refuse("Cannot map the errors on {} cells a side. Give 1 or more.", most_cells);
  const ConstTensor judged = state_->as_judged(y);
  const verifier::Operand result = state_->on_host(judged);
  return y.size() > 0 ? verifier::map_errors(state_->product, result.rows(), most_cells) : ErrorMap{};
}

Device Examiner::device() const { return state_->product.device(); }

}  // namespace sievemm
