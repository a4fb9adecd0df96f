// Quantised matrices.
#include "io/formats/quantized.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "bindings.hpp"
#include "sievemm/quantize.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::python {
namespace {

/// Each part's type, shape and bytes, which a pickle holds without NumPy's help.
using PlainParts = std::map<std::string, std::tuple<std::string, Shape, nb::bytes>>;

std::pair<std::string, PlainParts> to_plain_parts(const Matrix& matrix) {
  const io::QuantizedPieces pieces = io::pieces_of(matrix);
  PlainParts parts;
  for (const auto& [suffix, part] : pieces.tensors) {
    const std::string_view bytes = io::bytes_of(part);
    parts.emplace(suffix, std::tuple(name(part.dtype), part.shape, nb::bytes(bytes.data(), bytes.size())));
  }
  return {pieces.description, parts};
}

Matrix from_plain_parts(const std::string& description, const PlainParts& parts) {
  io::QuantizedPieces pieces{description, {}};
  for (const auto& [suffix, part] : parts) {
    const auto& [type, shape, bytes] = part;
    const TensorView view(bytes.data(), parse_dtype(type), shape);
    if (io::bytes_of(view).size() != bytes.size())
      refuse("The bytes of a quantised matrix don't fill its shape. Save it again.");
    pieces.tensors.emplace(suffix, convert(view, view.dtype));
  }
  return io::from_pieces(pieces);
}

Matrix quantize_matrices(const std::vector<Matrix>& matrices, bool is_batch, std::string_view format,
                         const std::optional<std::string>& group, bool zero_points) {
  const QuantizeOptions options{parse_weight_format(format), group ? std::optional(parse_group(*group)) : std::nullopt,
                                zero_points};
  std::vector<Matrix> all;
  all.reserve(matrices.size());
  for (const Matrix& matrix : matrices) all.push_back(quantize(matrix, options));
  return is_batch ? stacked(all) : all.at(0);
}

nb::dict facts_of(const Matrix& matrix) {
  const auto& form = std::get<QuantizedForm>(matrix.form());
  std::int64_t bytes = 0;
  for (const auto& [suffix, part] : io::pieces_of(matrix).tensors) bytes += std::ssize(io::bytes_of(part));
  nb::dict facts;
  facts["format"] = name(form.format);
  facts["group"] = name(form.group);
  facts["zero_points"] = form.zero_points.has_value();
  facts["shape"] = shape_of(StoredTensor(matrix));
  facts["nbytes"] = bytes;
  return facts;
}

Array real_values(const Matrix& matrix, std::string_view dtype) {
  const Tensor real = dequantize(matrix, parse_dtype(dtype));
  return Tensor({real.data, real.dtype, shape_of(StoredTensor(matrix))}, real.owner);
}

/// The codes and the f32 scales, if those say it all.
std::optional<std::pair<Array, Array>> codes_and_scales(const Matrix& matrix) {
  const QuantizedForm& form = QuantizedParts(matrix).form();
  if (!has_plain_scales(form)) return std::nullopt;
  return std::pair<Array, Array>(form.values, convert(form.scales, DType::f32));
}

/// The inverse, with a scale for each row.
Matrix with_row_scales(const Array& codes, const Array& scales, std::string_view dtype) {
  return {codes.tensor.shape.at(0), codes.tensor.shape.at(1),
          QuantizedForm{.format = codes.tensor.dtype == DType::s8 ? WeightFormat::int8 : WeightFormat::e4m3,
                        .group = Group::row(),
                        .dtype = parse_dtype(dtype),
                        .values = codes.tensor,
                        .scales = scales.tensor}};
}

}  // namespace

void bind_quantized(nb::module_& module) {
  module.def("quantize", quantize_matrices, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), WithoutGil());
  module.def("dequantize", real_values, WithoutGil());
  module.def("unstacked", unstacked, WithoutGil());
  module.def("rows_of", rows_of, WithoutGil());
  module.def("columns_of", columns_of, WithoutGil());
  module.def("can_join_rows", can_join_rows);
  module.def("joined_rows", [](const std::vector<Matrix>& matrices) { return joined_rows(matrices); }, WithoutGil());
  module.def("interleaved_halves", interleaved_halves, WithoutGil());
  module.def("separated_halves", separated_halves, WithoutGil());
  module.def("stacked", [](const std::vector<Matrix>& matrices) { return stacked(matrices); }, WithoutGil());
  module.def("codes_and_scales", codes_and_scales);
  module.def("with_row_scales", with_row_scales);
  module.def("quantization_of", facts_of);
  module.def("to_plain_parts", to_plain_parts);
  module.def("from_plain_parts", from_plain_parts);
}

}  // namespace sievemm::python
