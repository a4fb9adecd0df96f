#include "operands.hpp"

#include "core/context.hpp"
#include "core/element.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "io/format.hpp"
#include "sievemm/io.hpp"

namespace sievemm::cli {
namespace {

DType parse_product_type(std::string_view text) {
  const DType dtype = parse_dtype(text);
  if (!is_product_type(dtype)) refuse("This version has no product in {}. Choose f16, bf16 or f32.", name(dtype));
  return dtype;
}

void parse_transpose(std::string_view text, OperandFiles& files) {
  const std::string letters = lower_case(text);
  for (const std::string_view letter : split(letters, ',')) {
    if (letter != "w" && letter != "x" && letter != "y")
      refuse("'{}' is not an operand. List w, x or y, as in w,y.", letter);
    files.transpose_w |= letter == "w";
    files.transpose_x |= letter == "x";
    files.transpose_y |= letter == "y";
  }
}

/// f64, text, and integers that s8 can't hold are multiplied as f32.
DType own_type(DType stored, const std::string& spec, std::vector<std::string>& notes) {
  const ElementFormat& format = element_format(stored);
  if (format.encoding == Encoding::opaque)
    refuse("{}: {} elements are not real numbers, so they cannot be multiplied.", spec, name(stored));
  const bool is_text = io::input_format(io::parse_spec(spec).path) == io::Format::smtx;
  if (!is_text && (stored == DType::s8 || (format.is_float() && stored != DType::f64))) return stored;
  notes.push_back(fmt::format("{} holds {}, which is multiplied as f32. --dtype chooses another type.", spec,
                              is_text ? "text" : name(stored)));
  return DType::f32;
}

/// The narrowest type that holds every value of both. f16 and bf16 each hold every type of 8 bits or fewer.
DType common_type(DType w, DType x) {
  const auto either_is = [&](DType dtype) { return w == dtype || x == dtype; };
  if (either_is(DType::f32) || (either_is(DType::f16) && either_is(DType::bf16))) return DType::f32;
  if (either_is(DType::bf16)) return DType::bf16;
  if (either_is(DType::f16) || (either_is(DType::s8) && w != x)) return DType::f16;
  refuse(
      "W is {} and X is {}, and this version multiplies only f16, bf16 and f32. Widen them with --dtype, which is "
      "exact.",
      name(w), name(x));
}

void require_same_k(const OperandFiles& files, const Matrix& w, const TensorView& x) {
  if (x.rank() == 0) refuse("{}: X is a scalar. It must be a vector of k values, or have k as its last size.", files.x);
  if (x.shape.back() == w.columns()) return;
  std::string_view remedy = "W must be [m, k] and X [..., k].";
  if (x.shape.back() == w.rows()) {
    remedy = files.transpose_w ? "Drop w from --transpose if W is stored [m, k]."
                               : "Pass --transpose w if W is stored [k, m].";
  } else if (x.transposed().shape.back() == w.columns()) {
    remedy = files.transpose_x ? "Drop x from --transpose if X is stored [n, k]."
                               : "Pass --transpose x if X is stored [k, n].";
  }
  refuse("k differs: W ({}) is {}x{}, so k = {}, but X ({}) is {}, so k = {}. {}", files.w, w.rows(), w.columns(),
         w.columns(), files.x, to_string(x.shape), x.shape.back(), remedy);
}

ConstTensor load_bias(const std::string& spec, std::int64_t rows, DType dtype) {
  const ConstTensor bias = load_tensor(spec);
  if (bias.shape != Shape{rows}) {
    refuse("{}: The bias has the shape {}, but must be a vector of {}, one value for each row of W.", spec,
           to_string(bias.shape), rows);
  }
  return in_type(bias, bias.dtype == dtype ? dtype : DType::f32, spec);
}

}  // namespace

ConstTensor in_type(const ConstTensor& tensor, DType dtype, const std::string& spec) {
  if (tensor.dtype == dtype) return tensor;
  return about(spec, [&] { return convert(tensor, dtype); });
}

Shape Operands::y_shape() const {
  Shape shape = x.shape;
  shape.back() = w.rows();
  return shape;
}

std::vector<Option> OperandFiles::options() {
  return {required({"W", "FILE[:NAME]", "The weights [m, k], dense or packed", into(w)}),
          required({"X", "FILE[:NAME]", "The activations [..., k], or one vector", into(x)}),
          {"--dtype", "f16|bf16|f32", "Round W and X to this type. By default, the narrowest that holds both",
           into(dtype, parse_product_type)},
          {"--out-dtype", "f16|bf16|f32", "The type that Y is rounded to", into(out_dtype, parse_product_type)},
          {"--bias", "FILE[:NAME]", "A vector [m] to add to each token's outputs", into(bias)},
          repeatable({"--transpose", "w,x,y", "Those of the three that are stored the other way round",
                      [this](const std::string& text) { parse_transpose(text, *this); }})};
}

Operands OperandFiles::load(const Report& report) const {
  Matrix weights = load_matrix(w);
  if (transpose_w) weights = about(w, [&] { return transposed(weights); });
  const ConstTensor activations = oriented(load_tensor(x), transpose_x);
  require_same_k(*this, weights, activations);

  std::vector<std::string> notes;
  const DType w_type = dtype ? *dtype : own_type(weights.dtype(), w, notes);
  const DType type = common_type(w_type, dtype ? *dtype : own_type(activations.dtype, x, notes));
  Operands operands = {about(w, [&] { return with_dtype(weights, type); }), in_type(activations, type, x), {}};
  if (bias) operands.bias = load_bias(*bias, weights.rows(), type);
  for (const std::string& note : notes) report.note(note);
  return operands;
}

}  // namespace sievemm::cli
