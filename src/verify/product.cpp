#include "verify/product.hpp"

#include <omp.h>

#include <algorithm>

#include "core/log.hpp"
#include "core/view.hpp"
#include "sievemm/memory.hpp"
#include "verify/engine.hpp"
#include "verify/units.hpp"

namespace sievemm::verifier {
namespace {

/// A GPU is sent every zero too, and past this many for each entry the CPU is done sooner.
bool is_almost_empty(const Matrix& w) {
  constexpr std::int64_t kElementsPerEntry = 1024;
  const auto* csr = std::get_if<CsrForm>(&w.form());
  return csr != nullptr && csr->values.size() < w.rows() * w.columns() / kElementsPerEntry;
}

Device choose_device(const Request& request) {
  if (request.options.device) return *request.options.device;
  if (std::ranges::all_of(request.w, is_almost_empty)) return cpu();
  const CudaInfo info = cuda_info();
  if (info.gpus.empty() || !info.why_no_compiler.empty()) return cpu();
  if (const Device device = request.w.front().device(); device.is_cuda()) return device;
  return request.x.device.is_cuda() ? request.x.device : info.gpus.front().device;
}

IntegerSizes sum_batch(const Request& request, Totals totals, const Place& place) {
  const Operand x(request.x, place.device, place.stream);
  const std::int64_t tokens = row_count(request.x.shape) / std::ssize(request.w);
  const auto sum = place.device.is_cuda() ? sum_on_gpu : sum_on_cpu;
  IntegerSizes largest{};
  Rows own_x = x.rows();
  for (const Matrix& w : request.w) {
    const IntegerSizes sizes = sum(w, own_x, tokens, totals, place);
    largest = {std::max(largest.w, sizes.w), std::max(largest.x, sizes.x)};
    own_x.offsets += tokens;
    totals.sums += tokens * w.rows();
    totals.nonzeros += w.rows();
  }
  return largest;
}

Verification report(const Tally& tally, const TensorView& y, const Account& account) {
  Verification result{.exact = tally.exact == tally.elements,
                      .max_error = tally.max_error,
                      .elements = tally.elements,
                      .suspect_elements = tally.suspect,
                      .wrong_elements = tally.wrong,
                      .explanation = explain(tally, y, account)};
  if (tally.suspect > 0) result.verdict = Verdict::suspect;
  if (tally.wrong > 0) result.verdict = Verdict::wrong;
  if (tally.elements > 0) {
    result.worst = {coordinates(y.shape, tally.worst_index), tally.worst.value, tally.worst.reference,
                    tally.worst.allowed.worst};
  }
  return result;
}

}  // namespace

EarlyRounding early_rounding(const Shortcuts& shortcuts) {
  return {shortcuts.rounded_partials > 1 ? shortcuts.rounded_partials : 0, shortcuts.round_before_bias,
          shortcuts.sums_through_f32};
}

Product::Product(const Request& request, Kept kept)
    : y_shape_(check_request(request)),
      device_(choose_device(request)),
      home_(kept == Kept::on_host ? cpu() : device_),
      threads_(request.options.threads > 0 ? request.options.threads : omp_get_max_threads()) {
  const Matrix& w = request.w.front();
  const VerifyOptions& options = request.options;
  const std::int64_t tokens = row_count(y_shape_);
  log_info("The f64 reference of {}x{} by {} tokens runs on {}.", w.rows(), w.columns(), tokens, name(device_));
  if (tokens == 0 || w.rows() == 0) return;

  // One allocation serves both: a GPU is slow to make them.
  const std::int64_t outputs = tokens * w.rows();
  const std::size_t bytes = outputs * sizeof(Sums) + request.w.size() * w.rows() * sizeof(float);
  const auto totals = [&] {
    return Totals{totals_.as<Sums>(), reinterpret_cast<float*>(totals_.as<Sums>() + outputs)};
  };
  totals_ = empty(DType::u8, {static_cast<std::int64_t>(bytes)}, device_);
  terms_.emplace(request, home_);
  sizes_ = sum_batch(request, totals(), {device_, options.stream, threads_});
  if (home_ != device_) totals_ = copy_to(totals_, home_, options.stream);

  const Unit& unit = unit_for(w.dtype(), request.x.dtype, options);
  rule_ = {totals().sums, totals().nonzeros, summing_on(unit, w.columns(), sizes_), early_rounding(options.shortcuts),
           terms_->operation()};
  account_ = {w.columns(), unit.manner, !rule_.operation.is_plain, rule_.early.any()};
}

FirstLook Product::judge(const TensorView& y, Stream stream) const {
  check_result(y, y_shape_);
  Survey survey{};
  if (y.size() > 0) {
    const Operand y_rows(y, home_, stream);
    const auto judge_all = home_.is_cuda() ? judge_on_gpu : judge_on_cpu;
    survey = judge_all(rule_, y_rows.rows(), y.size(), {home_, stream, threads_});
  }
  Verification result = report(survey.tally, y, account_);
  if (!result.ok()) return {std::move(result), survey.tally};
  const Sample sample(survey.sample);
  const SharedError shared = sample.shared_error();
  if (shared != SharedError::none) {
    result.verdict = Verdict::suspect;
    result.explanation = explain(shared, y.dtype, account_);
  }
  return {std::move(result), survey.tally, shared, sample.likely_rounding().has_value()};
}

}  // namespace sievemm::verifier
