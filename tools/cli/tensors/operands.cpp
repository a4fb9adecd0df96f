#include "cli/tensors/operands.hpp"

#include <algorithm>

#include "api/operands.hpp"
#include "api/support.hpp"
#include "api/transfer.hpp"
#include "cli/tensors/stored_weights.hpp"
#include "core/context.hpp"
#include "core/element.hpp"
#include "core/numbers.hpp"
#include "core/text.hpp"
#include "io/format.hpp"
#include "sievemm/io.hpp"

namespace sievemm::cli {
namespace {

void parse_operand_type(std::string_view text, OperandFiles& files) {
  files.tf32 = lower_case(trim(text)) == "tf32";
  files.dtype = files.tf32 ? DType::f32 : parse_dtype(trim(text));
  if (output_types(*files.dtype).empty()) {
    refuse("There is no product in {}. Choose f16, bf16, f32, tf32, e4m3, e5m2 or s8.", name(*files.dtype));
  }
}

DType parse_output_type(std::string_view text) {
  const DType dtype = parse_dtype(trim(text));
  if (std::ranges::count(kOutputTypes, dtype) == 0) refuse("No Y is {}. Choose {}.", name(dtype), one_of(kOutputTypes));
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

Precision precision_of(const OperandFiles& files, DType operands) {
  if (!files.fast_accumulation) return files.tf32 ? Precision::tf32 : Precision::standard;
  const std::string why = why_unsupported(cpu(), operands, Layout::automatic, Precision::fast_accumulation);
  if (!why.empty()) refuse("--fast-accumulation: {}", why);
  return Precision::fast_accumulation;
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

void require_same_batch(const OperandFiles& files, const Operands& operands) {
  const ConstTensor& x = operands.x;
  if (!operands.batched || (x.rank() >= 2 && x.shape[0] == std::ssize(operands.w))) return;
  refuse("The batch differs: W ({}) has {} matrices, but X ({}) is {}. X must be [batch, ..., k].", files.w,
         operands.w.size(), files.x, to_string(x.shape));
}

void convert_operands(const OperandFiles& files, Operands& operands, DType w_type, DType x_type) {
  for (std::size_t i = 0; i < operands.w.size(); ++i) {
    operands.w[i] = about(operands.batched ? fmt::format("{}: matrix {}", files.w, i) : files.w,
                          [&] { return with_dtype(operands.w[i], w_type); });
  }
  operands.x = in_type(operands.x, x_type, files.x);
}

}  // namespace

ConstTensor in_type(const ConstTensor& tensor, DType dtype, const std::string& spec) {
  if (tensor.dtype == dtype) return tensor;
  return about(spec, [&] { return convert(tensor, dtype); });
}

ConstTensor on_device(const ConstTensor& tensor, Device device) {
  return device.is_cuda() ? ConstTensor(copy_with_strides(tensor, device)) : tensor;
}

std::int64_t Operands::tokens() const {
  return element_count({x.shape.begin() + (batched ? 1 : 0), x.shape.end() - 1});
}

Shape Operands::y_shape() const {
  Shape shape = x.shape;
  shape.back() = output_columns(w.front().rows(), terms.options.gated);
  return shape;
}

std::vector<Option> OperandFiles::options() {
  std::vector<Option> all = {
      required({"W", "FILE[:NAME]", "The weights [m, k], dense or packed, or a batch [batch, m, k]", into(w)}),
      required({"X", "FILE[:NAME]", "The activations [..., k], or one vector", into(x)}),
      {"--dtype", "f16|bf16|f32|tf32|e4m3|e5m2|s8",
       "Convert W and X to this type. By default, the narrowest that holds both",
       [this](const std::string& text) { parse_operand_type(text, *this); }},
      {"--out-dtype", "f16|bf16|f32|e4m3|e5m2|s8|s32", "The type that Y is rounded to",
       into(out_dtype, parse_output_type)},
      flag("--fast-accumulation", "Leave fp8 sums in a GPU's tensor cores, which keep fewer bits", fast_accumulation),
      repeatable({"--transpose", "w,x,y", "Those of the three that are stored the other way round",
                  [this](const std::string& text) { parse_transpose(text, *this); }})};
  terms.add_options(all);
  return all;
}

Operands OperandFiles::load(const Report& report) const {
  const StoredWeights stored(w);
  const ConstTensor x_values = oriented(load_tensor(x), transpose_x);
  const bool transposed_w = stored.is_transposed(transpose_w, x_values.rank() > 0 ? x_values.shape.back() : 0);
  Operands operands = {.w = stored.matrices(transposed_w), .batched = stored.is_batch(), .x = x_values};
  require_same_k(*this, operands.w.front(), operands.x);
  require_same_batch(*this, operands);
  operands.terms = terms.load({.y = operands.y_shape(), .batched = operands.batched, .transposed_c = transpose_y});
  operands.has_own_scale = stored.add_scale(terms, transposed_w, operands.terms);

  std::vector<std::string> notes;
  const DType w_own = dtype ? *dtype : own_type(operands.dtype(), w, notes);
  const auto [w_type, x_type] =
      common_types(operands.w.front(), w_own, dtype ? *dtype : own_type(operands.x.dtype, x, notes));
  operands.precision = precision_of(*this, w_type);
  if (dtype) convert_operands(*this, operands, *dtype, *dtype);
  convert_operands(*this, operands, w_type, x_type);
  for (const std::string& note : notes) report.note(note);
  return operands;
}

}  // namespace sievemm::cli
