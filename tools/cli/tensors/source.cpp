#include "cli/tensors/source.hpp"

#include "core/context.hpp"
#include "io/checkpoint/scales.hpp"
#include "io/format.hpp"
#include "sievemm/quantize.hpp"
#include "sievemm/weight.hpp"
#include "sparsity/elements.hpp"

namespace sievemm::cli {

Source::Source(const std::string& spec)
    : Source(spec, names_a_checkpoint(spec) ? std::optional(CheckpointReader(spec)) : std::nullopt) {}

Source::Source(const std::string& spec, std::optional<CheckpointReader> checkpoint)
    : FileReader(checkpoint ? static_cast<const FileReader&>(*checkpoint) : FileReader(spec)),
      checkpoint_(std::move(checkpoint)),
      is_model_(checkpoint_ && spec == path()) {}

bool Source::is_transposed(const std::string& tensor_name) const {
  if (const std::optional<ExpertStack> experts = stack(tensor_name)) return experts->is_transposed;
  return checkpoint_ && checkpoint_->is_transposed(tensor_name);
}

std::optional<ExpertStack> Source::stack(const std::string& tensor_name) const {
  return checkpoint_ ? checkpoint_->stack(tensor_name) : std::nullopt;
}

const io::Contents& Source::whole_file() const {
  if (whole_file_) return *whole_file_;
  whole_file_.emplace();
  if (io::input_format(path()) != io::Format::safetensors) return *whole_file_;
  const FileReader file(path());
  for (const std::string& stored : file.names()) {
    whole_file_->tensors.emplace(stored, [file, stored] { return file.read(stored); });
  }
  return *whole_file_;
}

std::optional<LayerScales> Source::scales(const std::string& tensor_name) const {
  if (checkpoint_) return checkpoint_->scales(tensor_name);
  const io::Contents& file = whole_file();
  return about(fmt::format("{}: tensor '{}'", path(), tensor_name),
               [&] { return io::read_scales({file, io::Quantization(), tensor_name}); });
}

std::vector<std::string> Source::scales_beside(const std::string& tensor_name) const {
  if (!checkpoint_) return io::scales_beside(whole_file(), tensor_name);
  std::vector<std::string> names;
  for (const auto& scale : checkpoint_->scale_tensors(tensor_name)) names.push_back(scale.first);
  return names;
}

std::map<std::string, ConstTensor> Source::companions() const {
  if (!checkpoint_ || is_model_ || !checkpoint_->scales(only_name())) return {};
  return checkpoint_->scale_tensors(only_name());
}

std::string Source::subject(const std::string& tensor_name) const {
  const std::string turned = is_transposed(tensor_name) ? ", transposed" : "";
  if (stack(tensor_name)) return tensor_name + turned + ", with its experts' rows end to end,";
  return turned.empty() ? tensor_name : tensor_name + turned + ',';
}

Matrix Source::oriented(const std::string& tensor_name, const Matrix& matrix) const {
  if (!is_transposed(tensor_name)) return matrix;
  if (form_kind(matrix) == FormKind::csr && matrix.columns() > io::kMaxUnbacked) {
    refuse("{}: tensor '{}': It has {} outputs, past the limit of 2^24 for a Conv1D layer. Unpack it to a file first.",
           path(), tensor_name, matrix.columns());
  }
  // A bitmask's transpose would be CSR, which at a model's sparsities is larger than the dense matrix.
  return transposed(form_kind(matrix) == FormKind::bitmask ? Matrix(to_dense(matrix)) : matrix);
}

std::vector<Matrix> Source::weights(const std::string& tensor_name, const StoredTensor& tensor) const {
  const std::optional<ExpertStack> experts = stack(tensor_name);
  if (const auto* matrix = std::get_if<Matrix>(&tensor); matrix != nullptr && is_quantized(*matrix)) {
    return unstacked(*matrix);
  }
  if (!experts) return {oriented(tensor_name, std::get<Matrix>(tensor))};
  const ConstTensor values = contiguous(io::dense(tensor));
  const std::int64_t rows = values.rank() == 3 ? values.shape[1] : values.shape[0] / experts->experts;
  const TensorView batch(values.data, values.dtype, {experts->experts, rows, values.shape.back()});
  return matrices_of(ConstTensor(experts->is_transposed ? batch.transposed() : batch, values.owner));
}

PatternCheck Source::check(const std::string& tensor_name, const StoredTensor& tensor, Pattern pattern) const {
  PatternCheck total = {.pattern = pattern, .first = {}};
  std::int64_t rows = 0;
  for (const Matrix& weight : weights(tensor_name, tensor)) {
    const PatternCheck result = sievemm::check(weight, pattern);
    total.groups += result.groups;
    total.violations += result.violations;
    for (Violation group : result.first) {
      group.row += rows;
      if (total.first.size() < PatternCheck::kListed) total.first.push_back(group);
    }
    rows += weight.rows();
  }
  return total;
}

FormKind Source::form(const std::string& tensor_name, const StoredTensor& tensor) const {
  if (const auto* matrix = std::get_if<Matrix>(&tensor)) return form_kind(*matrix);
  return stack(tensor_name).value_or(ExpertStack()).is_packed ? FormKind::bitmask : FormKind::dense;
}

Listed Source::listed(const std::string& tensor_name, const StoredTensor& tensor) const {
  if (!is_transposed(tensor_name) || (shape_of(tensor).size() != 2 && !stack(tensor_name))) {
    Listed row = describe(tensor_name, tensor);
    row.form = form(tensor_name, tensor);
    return row;
  }
  Listed row = {tensor_name, shape_of(tensor), dtype_of(tensor), form(tensor_name, tensor)};
  if (!is_numeric(row.dtype)) return row;
  Statistics& total = row.statistics.emplace();
  for (const Matrix& weight : weights(tensor_name, tensor)) {
    const Statistics counts = statistics(weight);
    total = {total.elements + counts.elements, total.nonzeros + counts.nonzeros, total.is_2_4 && counts.is_2_4};
  }
  return row;
}

}  // namespace sievemm::cli
