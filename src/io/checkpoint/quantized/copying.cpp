#include "io/checkpoint/quantized/copying.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/context.hpp"
#include "io/checkpoint/layers.hpp"
#include "io/checkpoint/quantized/exporting.hpp"
#include "io/checkpoint/settings.hpp"
#include "io/formats/quantized.hpp"
#include "io/tensor_file.hpp"

namespace sievemm::io {
namespace {

bool only_sievemm_reads(const QuantizedLayer& layer) {
  return layer.storage == Storage::unknown || layer.storage == Storage::marlin_24;
}

bool have_same_bits(const Matrix& one, const Matrix& other) {
  const QuantizedPieces first = pieces_of(one);
  const QuantizedPieces second = pieces_of(other);
  return first.description == second.description &&
         std::ranges::equal(first.tensors, second.tensors, [](const auto& left, const auto& right) {
           return left.second.dtype == right.second.dtype && bytes_of(left.second) == bytes_of(right.second);
         });
}

Pending copy_of_part(const std::string& part_name, const std::function<StoredTensor()>& read, bool packs) {
  const StoredTensor part = read();
  if (packs && shape_of(part).size() == 2 && part_name.ends_with(kWeight) && dtype_of(part) != DType::u8) {
    return checkpoint_matrix(part_name, dense(part), [read] { return Matrix(dense(read())); });
  }
  Pending copy = plain_tensor({part_name, dtype_of(part), shape_of(part)}, [read] { return dense(read()); });
  if (packs) copy.packed = FormKind::dense;
  return copy;
}

}  // namespace

QuantizedCopy::QuantizedCopy(std::shared_ptr<const Checkpoint> source, QuantizedOutput output)
    : source_(std::move(source)), output_(output) {
  if (!source_ || output != QuantizedOutput::portable) return;
  const std::string& entry = source_->quantization.entry();
  is_of_compressed_tensors_ = !entry.empty() && word_of(parse_python_object(entry), kMethod) == kCompressedTensors;
  exports_ =
      std::ranges::any_of(source_->quantized, [](const auto& layer) { return only_sievemm_reads(layer.second); });
}

const QuantizedLayer* QuantizedCopy::unchanged(const std::string& weight_name, const Matrix& matrix) const {
  if (!source_ || output_ == QuantizedOutput::plain) return nullptr;
  const auto layer = source_->quantized.find(weight_name);
  if (layer == source_->quantized.end() || layer->second.stored.empty()) return nullptr;
  const bool is_same = have_same_bits(matrix, std::get<Matrix>(source_->contents.tensors.at(weight_name)()));
  return is_same ? &layer->second : nullptr;
}

std::vector<Pending> QuantizedCopy::tensors_of(const std::string& weight_name, const Matrix& matrix,
                                               std::function<Matrix()> again, bool packs) {
  const QuantizedLayer* layer = unchanged(weight_name, matrix);
  const bool is_described = layer != nullptr && (is_of_compressed_tensors_ || !exports_);
  if (is_described && !(exports_ && only_sievemm_reads(*layer))) {
    std::vector<Pending> parts;
    parts.reserve(layer->stored.size());
    for (const auto& [part_name, read] : layer->stored) parts.push_back(copy_of_part(part_name, read, packs));
    return parts;
  }
  if (!exports_) return {checkpoint_matrix(weight_name, matrix, std::move(again))};
  Pending tensors = about(fmt::format("tensor '{}'", weight_name),
                          [&] { return in_compressed_tensors(weight_name, matrix, std::move(again)); });
  if (is_described) schemes_.erase(layer_of(weight_name));
  return {std::move(tensors)};
}

Pending QuantizedCopy::in_compressed_tensors(const std::string& weight_name, const Matrix& matrix,
                                             std::function<Matrix()> again) {
  if (!weight_name.ends_with(kWeight) || is_transposed(source_->config, weight_name)) {
    refuse("compressed-tensors has a format only for the weight of an nn.Linear. Use --dequantize, or keep it packed.");
  }
  if (!again) again = [matrix] { return matrix; };
  const ExportedLayer layer = exported(matrix);
  schemes_[layer_of(weight_name)] = layer.scheme;
  Pending tensors = {weight_name, {}, [again] {
                       std::vector<ConstTensor> parts;
                       for (const auto& part : exported(again()).parts) parts.push_back(part.second);
                       return parts;
                     }};
  for (const auto& [part, tensor] : layer.parts) {
    tensors.declarations.push_back({layer_of(weight_name) + '.' + part, tensor.dtype, tensor.shape});
  }
  return tensors;
}

std::string QuantizedCopy::config(const std::string& text, std::set<std::string> layers) const {
  if (keeps_config()) return text;
  if (!exports_) return with_quantization(text, "");
  const std::string entry = is_of_compressed_tensors_ ? source_->quantization.entry() : "";
  return with_quantization(text, exported_entry(entry, schemes_, std::move(layers)));
}

}  // namespace sievemm::io
