#include "sievemm/verify.hpp"

#include <algorithm>

#include "api/operands.hpp"
#include "core/element.hpp"
#include "verify/diagnosis/second_look.hpp"

namespace sievemm {
namespace {

using verifier::Kept;
using verifier::Request;

Verification verify_once(const Request& request, const TensorView& stored) {
  // What is amiss with Y is found before the long part.
  const Shape shape = verifier::check_request(request);
  const ConstTensor y = verifier::as_judged(stored, request.w.front().dtype(), request.x.dtype, request.options);
  verifier::check_result(y, shape);
  verifier::require_intact_c(request.run, stored);

  std::optional<verifier::Product> product(std::in_place, request, Kept::where_summed);
  const verifier::FirstLook first = product->judge(y, request.options.stream);
  if (verifier::is_final(first)) return first.verification;
  if (product->device().is_cuda()) product.emplace(request, Kept::on_host);
  return verifier::second_look(*product, verifier::Inputs(request), y, first).verification;
}

}  // namespace

std::string_view name(Verdict verdict) {
  if (verdict == Verdict::ok) return "ok";
  return verdict == Verdict::suspect ? "suspect" : "wrong";
}

DType judged_type(DType y, DType operands) {
  const bool is_float = element_format(y).is_float();
  if (!is_float && operands != DType::s8) return DType::f32;
  if (std::ranges::count(kOutputTypes, y) > 0) return y;
  return is_float ? DType::f32 : DType::s32;
}

struct Reference::State {
  verifier::Product product;

  explicit State(const Request& request) : product(request, Kept::where_summed) {}
};

Reference::Reference(const Matrix& w, const TensorView& x, const RunOptions& run, const VerifyOptions& options)
    : state_(std::make_shared<const State>(Request{{&w, 1}, false, x, run, options})) {}

Reference::Reference(std::span<const Matrix> w, const TensorView& x, const RunOptions& run,
                     const VerifyOptions& options)
    : state_(std::make_shared<const State>(Request{w, true, x, run, options})) {}

Verification Reference::judge(const TensorView& y, Stream stream) const {
  return state_->product.judge(y, stream).verification;
}

Device Reference::device() const { return state_->product.device(); }

Verification verify(const Matrix& w, const TensorView& x, const TensorView& y, const RunOptions& run,
                    const VerifyOptions& options) {
  return verify_once({{&w, 1}, false, x, run, options}, y);
}

Verification verify(std::span<const Matrix> w, const TensorView& x, const TensorView& y, const RunOptions& run,
                    const VerifyOptions& options) {
  return verify_once({w, true, x, run, options}, y);
}

}  // namespace sievemm
