#include "io/formats/quantized.hpp"

#include <array>
#include <nlohmann/json.hpp>

#include "core/checksum.hpp"
#include "io/formats/packed.hpp"
#include "io/json_text.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm::io {
namespace {

constexpr std::string_view kQuantizedRemedy = "The file is damaged: copy or quantise it again.";
constexpr const char* kScaleSuffix = "_scale";

struct OptionalPart {
  const char* suffix;
  std::optional<ConstTensor> QuantizedForm::* member;
};

constexpr std::array kOptionalParts = std::to_array<OptionalPart>({{"_zero_point", &QuantizedForm::zero_points},
                                                                   {"_g_idx", &QuantizedForm::group_index},
                                                                   {"_global_scale", &QuantizedForm::matrix_scales}});

/// Calls read(the parsed description), whose own complaints about it become refusals.
template <class Read>
auto with_description(const std::string& text, const Read& read) {
  try {
    require_shallow(text, 2, "The description of its quantisation");
    return read(Json::parse(text));
  } catch (const Json::exception&) {
    refuse("Its quantisation is described as '{}', which can't be read. {}", excerpt(text), kQuantizedRemedy);
  }
}

/// One wrong digit could leave a description that fits its parts, yet gives other weights.
std::string with_checksum(const std::string& description) {
  return fmt::format("{} {:016x}", description, checksum(description.data(), description.size()));
}

std::vector<std::string> suffixes_in(const std::string& description) {
  return with_description(description,
                          [](const Json& json) { return json.at("parts").get<std::vector<std::string>>(); });
}

}  // namespace

QuantizedPieces pieces_of(const Matrix& quantized) {
  const QuantizedForm& form = QuantizedParts(quantized).form();
  QuantizedPieces pieces{{}, {{"", form.values}, {kScaleSuffix, form.scales}}};
  for (const auto& [suffix, member] : kOptionalParts) {
    if (form.*member) pieces.tensors.emplace(suffix, *(form.*member));
  }
  Json json = {{"format", name(form.format)},
               {"group", {form.group.rows, form.group.columns}},
               {"dtype", name(form.dtype)},
               {"shape", {quantized.rows(), quantized.columns()}},
               {"batch", form.batch ? Json(*form.batch) : Json()},
               {"divides", form.divides}};
  for (const auto& [suffix, tensor] : pieces.tensors) json["parts"].push_back(suffix);
  pieces.description = json.dump();
  return pieces;
}

Matrix from_pieces(const QuantizedPieces& pieces) {
  auto tensors = pieces.tensors;
  const auto take = [&](const char* suffix) {
    const auto part = tensors.extract(suffix);
    return part ? std::optional(part.mapped()) : std::nullopt;
  };
  return with_description(pieces.description, [&](const Json& json) {
    const auto integer = [](const Json& number) {
      if (!number.is_number_integer()) refuse("Its sizes are not whole numbers. {}", kQuantizedRemedy);
      return number.get<std::int64_t>();
    };
    const std::optional<ConstTensor> codes = take("");
    const std::optional<ConstTensor> scales = take(kScaleSuffix);
    if (!codes || !scales) refuse("It lacks its codes or its scales. {}", kQuantizedRemedy);
    QuantizedForm form{.format = parse_weight_format(json.at("format").get<std::string>()),
                       .group = {integer(json.at("group").at(0)), integer(json.at("group").at(1))},
                       .dtype = parse_dtype(json.at("dtype").get<std::string>()),
                       .values = *codes,
                       .scales = *scales,
                       .divides = json.at("divides").get<bool>()};
    const std::int64_t rows = integer(json.at("shape").at(0));
    if (codes->rank() == 1 && rows > 0 && codes->size() % rows == 0) {  // as in a checkpoint
      form.values = ConstTensor({codes->data, codes->dtype, {rows, codes->size() / rows}}, codes->owner);
    }
    if (!json.at("batch").is_null()) form.batch = integer(json["batch"]);
    for (const auto& [suffix, member] : kOptionalParts) form.*member = take(suffix);
    if (!tensors.empty()) refuse("It has the unknown part '{}'. {}", excerpt(tensors.begin()->first), kQuantizedRemedy);
    return Matrix(rows, integer(json.at("shape").at(1)), std::move(form));
  });
}

Pending pack_quantized(const std::string& matrix_name, const Matrix& quantized, std::function<Matrix()> again) {
  if (!again) again = [quantized] { return quantized; };
  const auto& form = std::get<QuantizedForm>(quantized.form());
  QuantizedPieces pieces = pieces_of(quantized);
  // The codes are a matrix like any other, so those of pruned 8-bit weights leave out their zeros.
  Pending pending = pack_matrix(matrix_name, form.values, nullptr);
  pieces.tensors.erase("");
  for (const auto& [suffix, part] : pieces.tensors) {
    pending.declarations.push_back({matrix_name + suffix, part.dtype, part.shape});
  }
  pending.make = [matrix_name, again] {
    const QuantizedPieces made = pieces_of(again());
    std::vector<ConstTensor> tensors = pack_matrix(matrix_name, made.tensors.at(""), nullptr).make();
    for (const auto& [suffix, part] : made.tensors) {
      if (!suffix.empty()) tensors.push_back(part);
    }
    return tensors;
  };
  pending.entries = {{std::string(kQuantizedKeys) + matrix_name, with_checksum(pieces.description)}};
  pending.version = has_plain_scales(form) ? 1 : 2;
  return pending;
}

Pending guarded(Pending quantized) {
  quantized.version = 2;
  if (quantized.packed != FormKind::dense) return with_placeholder(std::move(quantized));
  quantized.declarations[0].shape = {element_count(quantized.declarations[0].shape)};
  quantized.make = [make = std::move(quantized.make)] {
    std::vector<ConstTensor> parts = make();
    parts[0] = ConstTensor({parts[0].data, parts[0].dtype, {parts[0].size()}}, parts[0].owner);
    return parts;
  };
  return quantized;
}

std::string description_in(const std::string& matrix_name, const std::string& entry) {
  std::string description = entry.substr(0, entry.rfind(' '));
  if (entry == with_checksum(description)) return description;
  refuse("The description of '{}' does not match its checksum. {}", excerpt(matrix_name), kQuantizedRemedy);
}

void join_quantized_weights(Contents& contents) {
  for (const auto& [matrix_name, entry] : take_entries(contents.metadata, kQuantizedKeys)) {
    const std::string description = description_in(matrix_name, entry);
    std::map<std::string, std::function<StoredTensor()>> parts;
    for (const std::string& suffix : suffixes_in(description)) {
      const auto part = contents.tensors.extract(matrix_name + suffix);
      if (!part) refuse("The tensor '{}' is missing. {}", excerpt(matrix_name + suffix), kQuantizedRemedy);
      parts.emplace(suffix, part.mapped());
    }
    contents.tensors[matrix_name] = [parts, description] {
      QuantizedPieces pieces{description, {}};
      for (const auto& [suffix, read] : parts) pieces.tensors.emplace(suffix, dense(read()));
      return StoredTensor(from_pieces(pieces));
    };
  }
}

}  // namespace sievemm::io
