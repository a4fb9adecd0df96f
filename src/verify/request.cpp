#include "verify/request.hpp"

#include <algorithm>

#include "api/operands.hpp"
#include "api/overlap.hpp"
#include "core/context.hpp"
#include "core/fail.hpp"
#include "core/view.hpp"
#include "sievemm/memory.hpp"
#include "sparsity/quantized/parts.hpp"
#include "verify/operand.hpp"

namespace sievemm::verifier {
namespace {

void require_readable(const TensorView& tensor, std::string_view what) {
  require_well_formed(tensor, what);
  format_of(tensor.dtype, what);
}

void require_operand_type(DType dtype, std::string_view what) {
  format_of(dtype, what);
  if (dtype == DType::s32) refuse("Cannot verify: {} is s32, which only a result can be. Convert it to f32.", what);
}

void check_matrices(std::span<const Matrix> batch) {
  if (batch.empty()) refuse("Cannot verify a batch of no matrices. Give at least one.");
  const Matrix& first = batch.front();
  require_operand_type(first.dtype(), "W");
  for (const Matrix& w : batch) {
    if (w.rows() != first.rows() || w.columns() != first.columns() || w.dtype() != first.dtype()) {
      refuse("Cannot verify: matrix {} of the batch is {}x{} {} and the first {}x{} {}. Give all one shape and type.",
             &w - &first, w.rows(), w.columns(), name(w.dtype()), first.rows(), first.columns(), name(first.dtype()));
    }
  }
}

void check_x(const Request& request) {
  const Matrix& w = request.w.front();
  const TensorView& x = request.x;
  require_well_formed(x, "X");
  require_operand_type(x.dtype, "X");
  if (x.rank() == 0 || x.shape.back() != w.columns()) {
    refuse("Cannot verify: W is {}x{} and X is {}, but k, the last size of both, must be equal. Is one transposed?",
           w.rows(), w.columns(), to_string(x.shape));
  }
  if (request.batched && (x.rank() < 2 || x.shape.front() != std::ssize(request.w))) {
    refuse("Cannot verify: W is a batch of {} and X is {}. Make the batch X's first dimension, before k.",
           request.w.size(), to_string(x.shape));
  }
}

void check_per_row(const Request& request, const TensorView& values, std::string_view what) {
  require_readable(values, what);
  const std::int64_t m = request.w.front().rows();
  if (values.shape == Shape{m} || (request.batched && values.shape == Shape{std::ssize(request.w), m})) return;
  refuse("Cannot verify: {} is {}, but W has {} rows. Give a vector with one value a row{}.", what,
         to_string(values.shape), m, request.batched ? ", or one such vector for each matrix" : "");
}

/// A factor's tensor, unless it is one value.
const TensorView* several_of(const Factor& factor, std::string_view what) {
  if (!factor.tensor) return nullptr;
  require_readable(*factor.tensor, what);
  return factor.tensor->size() != 1 ? &*factor.tensor : nullptr;
}

void check_factors(const Request& request) {
  const RunOptions& run = request.run;
  for (const auto& [factor, what] : {std::pair{&run.alpha, "alpha"}, {&run.out_scale, "out_scale"}}) {
    if (const TensorView* values = several_of(*factor, what)) {
      refuse("Cannot verify: {} is {}. Give one value.", what, to_string(values->shape));
    }
  }
  for (const auto& [factor, what] : {std::pair{&run.w_scale, "w_scale"}, {&run.beta, "beta"}}) {
    if (const TensorView* values = several_of(*factor, what)) check_per_row(request, *values, what);
  }
  const Shape tokens(request.x.shape.begin(), request.x.shape.end() - 1);
  if (const TensorView* values = several_of(run.x_scale, "x_scale"); values != nullptr && values->shape != tokens) {
    refuse("Cannot verify: x_scale is {}, but X's tokens are {}. Give one value, or one for each token.",
           to_string(values->shape), to_string(tokens));
  }
}

void check_c(const RunOptions& run, const Shape& y_shape) {
  require_beta_for_c(run);
  if (run.beta.is(0)) return;
  if (!run.c) refuse("Cannot verify: beta is not 0, but there is no C for it to multiply. Give C, or leave beta out.");
  require_readable(*run.c, "C");
  if (run.c->shape != y_shape) {
    refuse("Cannot verify: C is {}, but {} is {}. Give C that shape.", to_string(run.c->shape),
           run.gated ? "the product before its gate" : "Y", to_string(y_shape));
  }
}

}  // namespace

Request::Request(std::span<const Matrix> matrices, bool is_batch, const TensorView& input, const RunOptions& terms,
                 const VerifyOptions& wanted)
    : w(matrices.begin(), matrices.end()), batched(is_batch), x(input), run(terms), options(wanted) {
  if (std::ranges::none_of(w, is_quantized)) return;
  if (!std::ranges::all_of(w, is_quantized))
    refuse("Cannot verify a batch that is only partly quantised. Verify its matrices apart.");
  quantized = w;
  options.shortcuts.rounded_weights = true;
  for (Matrix& one : w) {
    require_unstacked(one);
    one = about("Cannot verify", [&] { return dequantize(one); });
  }
}

Shape check_request(const Request& request) {
  const RunOptions& run = request.run;
  check_matrices(request.w);
  check_x(request);
  Shape y_shape = request.x.shape;
  y_shape.back() = request.w.front().rows();
  check_factors(request);
  check_c(run, y_shape);
  y_shape.back() = output_columns(y_shape.back(), run.gated);
  if (run.bias) check_per_row(request, *run.bias, "the bias");
  if (run.clamp && !(run.clamp->low <= run.clamp->high)) {
    refuse("Cannot verify: no value lies in the clamp from {} to {}. Give the lower end first.", run.clamp->low,
           run.clamp->high);
  }
  if (const int threads = request.options.threads; threads < 0) {
    refuse("Cannot verify on {} threads. Give 1 or more, or 0 for all.", threads);
  }
  if (const int parts = request.options.shortcuts.rounded_partials; parts < 0) {
    refuse("Cannot verify with {} rounded partial sums. Give the parts that k was split into, or 0 for none.", parts);
  }
  return y_shape;
}

void check_result(const TensorView& y, const Shape& shape) {
  require_well_formed(y, "Y");
  if (std::ranges::count(kOutputTypes, y.dtype) == 0) {
    refuse(
        "Cannot verify: Y is {}, but a result is f16, bf16, f32, e4m3, e5m2, s8 or s32. Convert it to the type that it "
        "was rounded to.",
        name(y.dtype));
  }
  if (y.shape != shape) {
    refuse("Cannot verify: Y is {}, but the product of these operands is {}. Is it transposed, or another product's?",
           to_string(y.shape), to_string(shape));
  }
}

ConstTensor as_judged(const TensorView& y, DType w, DType x, const VerifyOptions& options) {
  require_well_formed(y, "Y");
  const DType dtype = options.out_dtype.value_or(judged_type(y.dtype, w == DType::s8 ? x : w));
  if (dtype == y.dtype) return ConstTensor(y);
  return y.device.is_cuda() ? convert(copy_to(y, cpu(), options.stream), dtype) : convert(y, dtype);
}

void require_intact_c(const RunOptions& run, const TensorView& y) {
  if (run.beta.is(0) || y.size() == 0 || run.c->device != y.device) return;
  if (may_overlap(*run.c, y)) {
    refuse(
        "Cannot verify: C shares memory with Y, so the product has overwritten it. Make a Reference before the product "
        "runs, and let it judge Y.");
  }
}

}  // namespace sievemm::verifier
