// Stored matrices, their forms, and pruning.
#include "sievemm/matrix.hpp"

#include "bindings.hpp"
#include "core/fail.hpp"
#include "sievemm/forms.hpp"
#include "sievemm/prune.hpp"
#include "sievemm/quantize.hpp"
#include "sparsity/quantized/parts.hpp"
#include "sparsity/scaled.hpp"

namespace sievemm::python {
namespace {

FormKind parse_form(std::string_view text) {
  for (const FormKind kind : {FormKind::dense, FormKind::bitmask, FormKind::csr}) {
    if (text == name(kind)) return kind;
  }
  refuse("'{}' is not a stored form. Choose dense, bitmask or csr.", text);
}

/// By the names that they have in a packed file.
nb::dict parts_of(const Matrix& matrix) {
  require_elements(matrix);
  nb::dict parts;
  if (const auto* dense = std::get_if<DenseForm>(&matrix.form())) {
    parts["weight"] = Array(dense->values);
  } else if (const auto* masked = std::get_if<BitmaskForm>(&matrix.form())) {
    parts["bitmask"] = Array(masked->bitmask);
    parts["row_offsets"] = Array(masked->row_offsets);
    parts["compressed"] = Array(masked->values);
  } else {
    const auto& csr = std::get<CsrForm>(matrix.form());
    parts["columns"] = Array(csr.columns);
    parts["row_offsets"] = Array(csr.row_offsets);
    parts["compressed"] = Array(csr.values);
  }
  return parts;
}

Matrix from_bitmask(std::int64_t rows, std::int64_t columns, const Array& bitmask, const Array& row_offsets,
                    const Array& values) {
  return {rows, columns, BitmaskForm{bitmask.tensor, row_offsets.tensor, values.tensor}};
}

Matrix from_csr(std::int64_t rows, std::int64_t columns, const Array& indices, const Array& row_offsets,
                const Array& values) {
  return {rows, columns, CsrForm{row_offsets.tensor, indices.tensor, values.tensor}};
}

Array prune_to_sparsity(const Matrix& matrix, double sparsity, std::string_view per) {
  return prune(matrix, {.sparsity = sparsity, .per = parse_prune_scope(per)});
}

void prune_to_pattern(const Matrix& matrix, const Array& result, std::string_view pattern, std::string_view method,
                      Address stream) {
  prune_into(matrix, result.output(), parse_pattern(pattern), parse_prune_method(method), pointer(stream));
}

/// `prune` takes the real weights as a Matrix, and returns a tensor that it may give away.
Array prune_by_real_values(const Matrix& codes, const Array& scales, const nb::callable& prune) {
  return prune_scaled(codes, scales.tensor, [&](const Matrix& real) {
    const auto kept = nb::cast<Array>(prune(real));
    return Tensor(kept.output(), kept.tensor.owner);
  });
}

}  // namespace

void bind_matrix(nb::module_& module) {
  nb::class_<Matrix>(module, "Matrix")
      .def_prop_ro("rows", &Matrix::rows)
      .def_prop_ro("columns", &Matrix::columns)
      .def_prop_ro("dtype", [](const Matrix& self) { return name(self.dtype()); })
      .def_prop_ro("device", [](const Matrix& self) { return index_of(self.device()); })
      .def_prop_ro("is_quantized", is_quantized)
      .def_prop_ro("form", [](const Matrix& self) { return name(form_kind(self)); })
      .def("parts", parts_of)
      .def("transposed", transposed, WithoutGil())
      .def(
          "to_dense", [](const Matrix& self) { return Array(to_dense(self), form_kind(self) != FormKind::dense); },
          WithoutGil())
      .def(
          "to_form", [](const Matrix& self, std::string_view form) { return to_form(self, parse_form(form)); },
          WithoutGil())
      .def(
          "with_dtype", [](const Matrix& self, std::string_view dtype) { return with_dtype(self, parse_dtype(dtype)); },
          WithoutGil());

  module.def(
      "matrices_of", [](const Array& array, Address stream) { return matrices_of(array.tensor, pointer(stream)); },
      WithoutGil());
  module.def("from_bitmask", from_bitmask, WithoutGil());
  module.def("from_csr", from_csr, WithoutGil());
  module.def("prune_to_sparsity", prune_to_sparsity, WithoutGil());
  module.def("prune_scaled", prune_by_real_values);
  module.def("prune_to_pattern", prune_to_pattern, WithoutGil());
}

}  // namespace sievemm::python
