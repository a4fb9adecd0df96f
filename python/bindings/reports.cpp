// Functions that return a report. Each gives a dict of the fields of its Python dataclass.
#include <nanobind/stl/tuple.h>

#include "bindings.hpp"
#include "sievemm/cpu.hpp"
#include "sievemm/examine.hpp"
#include "sievemm/layouts.hpp"
#include "sievemm/pattern.hpp"
#include "sievemm/statistics.hpp"
#include "sievemm/verify.hpp"

namespace sievemm::python {
namespace {

using namespace nb::literals;

template <class... Fields>
nb::object record(Fields&&... fields) {
  return nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(std::forward<Fields>(fields)...);
}

template <class Work>
auto without_gil(Work work) {
  const nb::gil_scoped_release released;
  return work();
}

nb::object statistics_of(const Matrix& matrix) {
  const Statistics result = without_gil([&] { return statistics(matrix); });
  return record("elements"_a = result.elements, "nonzeros"_a = result.nonzeros, "sparsity"_a = result.sparsity(),
                "is_2_4"_a = result.is_2_4);
}

nb::object check_pattern(const Matrix& matrix, std::string_view pattern, Address stream) {
  const PatternCheck result = without_gil([&] { return check(matrix, parse_pattern(pattern), pointer(stream)); });
  nb::list first;
  for (const Violation& violation : result.first) first.append(nb::make_tuple(violation.row, violation.column));
  return record("pattern"_a = name(result.pattern), "groups"_a = result.groups, "violations"_a = result.violations,
                "first"_a = nb::tuple(first), "explanation"_a = "W " + to_string(result));
}

nb::object diagnosis_of(const std::vector<Matrix>& w, bool is_batch, const Array& x, const Array& y, const Terms& terms,
                        const VerifyOptions& options) {
  const std::optional<Diagnosis> found = without_gil([&] {
    return is_batch ? Examiner(w, x.tensor, terms.options, options).diagnose(y.tensor)
                    : Examiner(w.at(0), x.tensor, terms.options, options).diagnose(y.tensor);
  });
  if (!found) return nb::none();
  return record("cause"_a = name(found->cause), "is_shortcut"_a = found->is_shortcut(),
                "explanation"_a = found->explanation);
}

nb::object verify_result(const std::vector<Matrix>& w, bool is_batch, const Array& x, const Array& y,
                         const Terms& terms, std::string_view precision, std::tuple<bool, int, bool, bool> shortcuts,
                         std::optional<std::string_view> out_dtype, bool diagnose, Address stream,
                         const std::optional<Array>& ends) {
  const VerifyOptions options{.precision = parse_precision(precision),
                              .stream = pointer(stream),
                              .shortcuts = std::make_from_tuple<Shortcuts>(shortcuts),
                              .out_dtype = out_dtype ? std::optional(parse_dtype(*out_dtype)) : std::nullopt};
  const Verification result = without_gil([&] {
    if (ends) return verify_grouped(w, x.tensor, ends->tensor, y.tensor, terms.options, options);
    return is_batch ? verify(w, x.tensor, y.tensor, terms.options, options)
                    : verify(w.at(0), x.tensor, y.tensor, terms.options, options);
  });
  nb::object worst = nb::none();
  if (const auto& element = result.worst) {
    worst = record("index"_a = nb::tuple(nb::cast(element->index)), "value"_a = element->value,
                   "reference"_a = element->reference, "bound"_a = element->bound);
  }
  const nb::object diagnosis =
      diagnose && !result.ok() && !ends ? diagnosis_of(w, is_batch, x, y, terms, options) : nb::none();
  return record("diagnosis"_a = diagnosis, "verdict"_a = name(result.verdict), "exact"_a = result.exact,
                "max_error"_a = result.max_error, "worst"_a = worst, "elements"_a = result.elements,
                "suspect_elements"_a = result.suspect_elements, "wrong_elements"_a = result.wrong_elements,
                "explanation"_a = result.explanation);
}

nb::object estimate(const std::vector<Matrix>& w, std::optional<int> device, int compute_capability,
                    std::string_view dtype, std::string_view precision, std::vector<std::int64_t> tokens,
                    Address stream) {
  const LayoutQuery query{.device = device ? std::optional(device_at(*device)) : std::nullopt,
                          .compute_capability = compute_capability,
                          .dtype = parse_dtype(dtype),
                          .precision = parse_precision(precision),
                          .tokens = std::move(tokens),
                          .stream = pointer(stream)};
  const LayoutEstimate result = without_gil([&] { return estimate_layout(w, query); });
  nb::list layouts;
  for (const Layout layout : result.layouts) layouts.append(name(layout));
  nb::list products;
  for (const ProductEstimate& product : result.products) {
    products.append(record("tokens"_a = product.tokens, "layout"_a = name(product.layout), "us"_a = product.us,
                           "dense_us"_a = product.dense_us));
  }
  return record("device_name"_a = result.device_name, "layouts"_a = nb::tuple(layouts), "nbytes"_a = result.bytes,
                "dense_bytes"_a = result.dense_bytes, "fits"_a = result.fits, "products"_a = products,
                "reason"_a = result.reason);
}

nb::list devices() {
  nb::list found;
  found.append(record("device"_a = name(cpu()), "name"_a = cpu_info().name, "why_unusable"_a = ""));
  for (const GpuInfo& gpu : without_gil(cuda_info).gpus) {
    found.append(record("device"_a = name(gpu.device), "name"_a = gpu.name, "why_unusable"_a = gpu.why_unusable));
  }
  return found;
}

}  // namespace

void bind_reports(nb::module_& module) {
  module.def("statistics", statistics_of);
  module.def("check", check_pattern);
  module.def("verify", verify_result, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("estimate", estimate, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
  module.def("devices", devices);
}

}  // namespace sievemm::python
