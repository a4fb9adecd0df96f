#include "io/checkpoint/quantized/exporting.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>

#include "core/parallel.hpp"
#include "io/checkpoint/methods.hpp"
#include "io/checkpoint/quantized/layer_parts.hpp"
#include "io/checkpoint/settings.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::io {
namespace {

constexpr const char* kPackedIntegers = "pack-quantized";

void require_exportable(bool is_so, std::string_view otherwise) {
  if (!is_so) refuse("compressed-tensors has no format for {}. Use --dequantize, or keep it packed.", otherwise);
}

bool has_equal_groups(const Matrix& matrix) {
  const QuantizedParts parts(matrix);
  std::vector<std::int64_t> sizes(parts.groups_across());
  for (std::int64_t column = 0; column < matrix.columns(); ++column) ++sizes[parts.group_of(0, column)];
  return sizes.size() < 2 || std::ranges::count(sizes, parts.form().group.columns) == std::ssize(sizes);
}

Json strategy_for(const Matrix& matrix) {
  const QuantizedForm& form = QuantizedParts(matrix).form();
  const auto [rows, columns] = form.group;
  if (form.group == Group::matrix()) return {{"strategy", "tensor"}};
  if (form.group == Group::row()) return {{"strategy", "channel"}};
  if (rows != 1) {
    require_exportable(form.format == WeightFormat::e4m3 && rows > 0 && columns > 0, "these blocks of weights");
    return {{"strategy", "block"}, {"block_structure", {rows, columns}}};
  }
  require_exportable(has_equal_groups(matrix), "groups of unequal sizes");
  return {{"strategy", form.format == WeightFormat::nvfp4 ? "tensor_group" : "group"}, {"group_size", columns}};
}

/// Rows of words, each with `count` unsigned codes, lowest first.
template <class Code>
ConstTensor as_words(std::int64_t rows, std::int64_t count, int bits, const Code& code_at) {
  const Tensor words = zeros(DType::s32, {rows, ceil_div(count, 32 / bits)});
#pragma omp parallel for num_threads(team_if(words.size() > kParallelWork))
  for (std::int64_t row = 0; row < rows; ++row) {
    auto* to = words.as<std::uint32_t>() + row * words.shape[1];
    for (std::int64_t i = 0; i < count; ++i)
      to[i * bits / 32] |= static_cast<std::uint32_t>(code_at(row, i)) << i * bits % 32;
  }
  return words;
}

void add_integers(const Matrix& matrix, std::map<std::string, ConstTensor>& tensors) {
  const QuantizedParts parts(matrix);
  const QuantizedForm& form = parts.form();
  const int bits = description_of(form.format).bits;
  const int middle = 1 << (bits - 1);
  tensors["weight_packed"] = as_words(
      matrix.rows(), matrix.columns(), bits,
      [&](std::int64_t row, std::int64_t column) { return parts.code_bits(row, column) ^ (bits == 8 ? middle : 0); });
  const Tensor shape = zeros(DType::s64, {2});
  std::ranges::copy(Shape{matrix.rows(), matrix.columns()}, shape.as<std::int64_t>());
  tensors["weight_shape"] = shape;
  if (!form.zero_points) return;
  const std::span all(form.zero_points->as<std::int8_t>(), form.zero_points->size());
  require_exportable(std::ranges::all_of(all, [&](int zero) { return zero >= -middle && zero < middle; }),
                     "a zero point beyond the codes");
  const auto unsigned_zero = [&](std::int64_t group, std::int64_t row) {
    return parts.zero_point(row, group) + middle;
  };
  tensors["weight_zero_point"] =
      form.group == Group::matrix()
          ? viewed_as(*form.zero_points, DType::s8, {1})
          : transposed_copy(as_words(parts.groups_across(), matrix.rows(), bits, unsigned_zero));
}

/// compressed-tensors divides by it.
ConstTensor global_scale_of(const QuantizedForm& form) {
  const Tensor scale = zeros(DType::f32, {1});
  const float stored = form.matrix_scales ? *form.matrix_scales->as<float>() : 1;
  *scale.as<float>() = form.divides ? stored : 1 / stored;
  require_exportable(std::isnormal(*scale.as<float>()), "this scale of the matrix");
  return scale;
}

/// Returns the format's name.
const char* add_codes(const Matrix& matrix, std::map<std::string, ConstTensor>& tensors) {
  const QuantizedForm& form = QuantizedParts(matrix).form();
  switch (form.format) {
    case WeightFormat::e4m3: tensors["weight"] = form.values; return "naive-quantized";
    case WeightFormat::mxfp4:
      tensors["weight_packed"] = form.values;
      tensors["weight_scale"] = viewed_as(form.scales, DType::u8, form.scales.shape);
      return "mxfp4-pack-quantized";
    case WeightFormat::nvfp4:
      tensors["weight_packed"] = form.values;
      tensors["weight_global_scale"] = global_scale_of(form);
      return "nvfp4-pack-quantized";
    default: add_integers(matrix, tensors); return kPackedIntegers;
  }
}

void rename_marlin(Json& holder) {
  if (word_of(holder, "format") == "marlin-24") holder["format"] = kPackedIntegers;
}

}  // namespace

ExportedLayer exported(const Matrix& quantized) {
  const QuantizedForm& form = QuantizedParts(quantized).form();
  const FormatDescription& format = description_of(form.format);
  require_exportable(!form.batch, "a stack of matrices");
  require_exportable(!form.matrix_scales || format.has_matrix_scale, "a further scale of the matrix");
  require_exportable(format.scale_dtype || bit_width(form.scales.dtype) > 8, "such narrow scales");
  require_exportable(format.is_integer() || quantized.columns() % (8 / format.bits) == 0, "an odd number of columns");
  require_exportable(format.is_integer() || !form.group_index, "floats with an index of groups");
  Json weights = strategy_for(quantized);
  weights.update({{"num_bits", format.bits},
                  {"type", format.is_integer() ? "int" : "float"},
                  {"symmetric", !form.zero_points},
                  {"dynamic", false}});
  if (format.scale_dtype) weights["scale_dtype"] = format.has_matrix_scale ? "torch.float8_e4m3fn" : "torch.uint8";

  ExportedLayer layer;
  layer.parts["weight_scale"] =
      form.group == Group::matrix() ? viewed_as(form.scales, form.scales.dtype, {1}) : form.scales;
  if (form.group_index && weights.contains("group_size")) {
    layer.parts["weight_g_idx"] = viewed_as(*form.group_index, DType::s32, {quantized.columns()});
    weights["actorder"] = "group";
  }
  layer.scheme = Json{{"format", add_codes(quantized, layer.parts)}, {"weights", weights}}.dump();
  return layer;
}

std::string exported_entry(const std::string& entry, const std::map<std::string, std::string>& schemes,
                           std::set<std::string> others) {
  Json result = entry.empty() ? Json{{kMethod, kCompressedTensors}} : parse_python_object(entry);
  rename_marlin(result);
  Json groups = Json::object();
  for (const auto& item : member(result, kGroups).items()) {
    Json& group = groups[item.key()] = item.value();
    rename_marlin(group);
    if (member(group, "format").is_null()) group["format"] = member(result, "format");
  }
  const bool is_new = groups.empty();
  std::map<std::string, std::vector<std::string>> layers_by_scheme;
  for (const auto& [layer, scheme] : schemes) layers_by_scheme[scheme].push_back(layer);
  for (std::size_t next = 0; const auto& [scheme, layers] : layers_by_scheme) {
    while (groups.contains(fmt::format("group_{}", next))) ++next;
    Json& group = groups[fmt::format("group_{}", next)] = Json::parse(scheme);
    // A class also fits a model whose layers have other names than its files give them.
    group["targets"] = is_new && layers_by_scheme.size() == 1 ? Json{kEveryLayer} : Json(layers);
    const bool is_alike = member(result, "format").is_null() || result["format"] == group["format"];
    result["format"] = is_alike || groups.size() == 1 ? group["format"] : "mixed-precision";
  }
  result[kGroups] = groups;

  others.insert("lm_head");  // a tied one is not stored
  if (!is_new) others.clear();
  for (const Json& layer : member(result, "ignore")) others.insert(text_of(layer));
  std::erase_if(others, [&](const std::string& layer) { return schemes.contains(layer); });
  result["ignore"] = others;
  result["quantization_status"] = "compressed";
  return python_text(result);
}

}  // namespace sievemm::io
