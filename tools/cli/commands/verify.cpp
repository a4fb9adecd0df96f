#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "cli/output/report_files.hpp"
#include "cli/output/verify_report.hpp"
#include "cli/parse.hpp"
#include "cli/placement.hpp"
#include "cli/tensors/operands.hpp"
#include "core/fail.hpp"
#include "sievemm/io.hpp"

namespace sievemm::cli {
namespace {

class Verify final : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = files_.options();
    all.insert(
        all.end(),
        {required({"Y", "FILE[:NAME]", "The result to judge, [..., m]", into(y_)}),
         {"--against", "FILE[:NAME]", "Another result, stored as Y is. Judge both, and compare them", into(against_)},
         flag("--strict", "Fail on the verdict suspect too", strict_),
         flag("--f16-accumulation", "Allow sums that are kept in f16", shortcuts_.f16_accumulation),
         {"--rounded-partials", "PARTS", "Allow split-K, in up to this many parts, with partial sums in Y's type",
          into(shortcuts_.rounded_partials, parse_positive)},
         flag("--round-before-bias", "Allow rounding to Y's type before the bias and the activation",
              shortcuts_.round_before_bias),
         flag("--sums-through-f32", "Allow s32 sums that are rounded to f32 on their way to Y",
              shortcuts_.sums_through_f32),
         {"--epsilon", "NUMBER", "Of CUTLASS's rule, which never affects the verdict; 0.05",
          into(rule_.epsilon, parse_tolerance)},
         {"--nonzero-floor", "NUMBER", "Of CUTLASS's rule; 1/256", into(rule_.nonzero_floor, parse_tolerance)},
         {"--html", "FILE", "Write a page with the map of errors", into(html_)},
         {"--device", "auto|cpu|cuda[:N]", "Where to compute the f64 reference", into(device_, parse_device)}});
    return all;
  }

  Status run(Report& report) override {
    if (device_) require_usable(*device_);
    Findings findings;
    ReportFiles page(inputs());
    if (html_) page.add(*html_, [&] { return to_html(findings); });
    findings = examine(files_.load(report), report);
    report.print(to_text(findings));
    report.set_json(to_json(findings));
    page.save();
    Verdict worst = Verdict::ok;
    for (const ExaminedFile& result : findings.results) worst = std::max(worst, result.verification.verdict);
    if (worst == Verdict::suspect && !strict_) {
      report.note("The result is suspect. --strict makes that a failure.");
      return Status::success;
    }
    return worst == Verdict::ok ? Status::success : Status::negative_verdict;
  }

 private:
  std::vector<std::string> inputs() const {
    std::vector<std::string> all = files_.terms.inputs();
    all.insert(all.end(), {files_.w, files_.x, y_, against_.value_or(y_), files_.terms.c.value_or(y_)});
    return all;
  }

  Findings examine(const Operands& operands, const Report& report) const {
    std::vector<std::pair<std::string, ConstTensor>> ys{{y_, load_y(y_, operands, report)}};
    if (against_) ys.emplace_back(*against_, load_y(*against_, operands, report));
    const VerifyOptions options{
        .precision = operands.precision, .device = device_, .shortcuts = shortcuts_, .out_dtype = files_.out_dtype};
    const Matrix& w = operands.w.front();
    const Examiner examiner = operands.batched ? Examiner(operands.w, operands.x, operands.terms.options, options)
                                               : Examiner(w, operands.x, operands.terms.options, options);
    Findings findings{fmt::format("W is {} ({}x{} {}) and X is {} ({} {}).", files_.w, w.rows(), w.columns(),
                                  name(w.dtype()), files_.x, to_string(operands.x.shape), name(operands.x.dtype)),
                      examiner.device(), rule_};
    for (const auto& [spec, y] : ys) {
      const auto [verification, diagnosis] = examiner.examine(y);
      ExaminedFile result{spec, y.dtype, verification, examiner.measure(y, rule_), diagnosis};
      if (html_) result.map = examiner.map(y);
      findings.results.push_back(std::move(result));
    }
    if (against_) findings.difference = compare(ys.front().second, ys.back().second, rule_);
    return findings;
  }

  ConstTensor load_y(const std::string& spec, const Operands& operands, const Report& report) const {
    const Shape shape = operands.y_shape();
    const ConstTensor y = oriented(load_tensor(spec), files_.transpose_y);
    if (y.shape != shape) {
      const std::string_view remedy = files_.transpose_y ? " Drop y from --transpose if Y is stored [n, m]."
                                                         : " --transpose y says that Y is stored [m, n].";
      refuse("{}: Y is {}, but the product is {}.{}", spec, to_string(y.shape), to_string(shape),
             y.transposed().shape == shape ? remedy : "");
    }
    const DType dtype = files_.out_dtype.value_or(judged_type(y.dtype, operands.dtype()));
    if (!files_.out_dtype && dtype != y.dtype) {
      report.note(fmt::format("{} holds {}, which is judged as {}.", spec, name(y.dtype), name(dtype)));
    }
    return in_type(y, dtype, spec);
  }

  OperandFiles files_;
  std::string y_;
  std::optional<std::string> against_;
  std::optional<std::string> html_;
  bool strict_ = false;
  Shortcuts shortcuts_;
  CutlassRule rule_;
  std::optional<Device> device_;
};

}  // namespace

std::unique_ptr<Command> verify_command() { return std::make_unique<Verify>(); }

}  // namespace sievemm::cli
