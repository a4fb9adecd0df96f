#include "io/formats/safetensors.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/arithmetic.hpp"
#include "core/context.hpp"
#include "core/element.hpp"
#include "io/json_text.hpp"

namespace sievemm::io {
namespace {

constexpr std::size_t kLengthBytes = 8;
constexpr std::size_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr int kMaxHeaderNesting = 16;
constexpr const char* kMetadataKey = "__metadata__";

using TypeCode = std::pair<DType, std::string_view>;
constexpr auto kTypeCodes = std::to_array<TypeCode>({
    {DType::f16, "F16"},
    {DType::bf16, "BF16"},
    {DType::f32, "F32"},
    {DType::f64, "F64"},
    {DType::e4m3, "F8_E4M3"},
    {DType::e5m2, "F8_E5M2"},
    {DType::e4m3fnuz, "F8_E4M3FNUZ"},
    {DType::e5m2fnuz, "F8_E5M2FNUZ"},
    {DType::e2m1, "F4"},
    {DType::e2m3, "F6_E2M3"},
    {DType::e3m2, "F6_E3M2"},
    {DType::s8, "I8"},
    {DType::s16, "I16"},
    {DType::s32, "I32"},
    {DType::s64, "I64"},
    {DType::u8, "U8"},
    {DType::u16, "U16"},
    {DType::u32, "U32"},
    {DType::u64, "U64"},
    {DType::boolean, "BOOL"},
    {DType::e8m0, "F8_E8M0"},
    {DType::c64, "C64"},
});

struct HeaderEntry {
  Declaration tensor;
  std::int64_t begin = 0;
  std::int64_t end = 0;
};

std::int64_t whole_bytes(const Declaration& tensor) {
  require_backed_rows(tensor.shape);
  if (element_count(tensor.shape) * bit_width(tensor.dtype) % 8 != 0) {
    refuse("{} {} elements do not fill whole bytes, as safetensors demands.", to_string(tensor.shape),
           name(tensor.dtype));
  }
  return bytes_of(tensor.dtype, tensor.shape);
}

std::string_view header_text(std::string_view bytes) {
  if (bytes.size() <= kLengthBytes)
    refuse("It has only {} bytes, too few for a header. It was cut short.", bytes.size());
  if (bytes[kLengthBytes] != '{') refuse("It does not start as a safetensors file does. Check its extension.");
  const std::uint64_t length = load_bits(bytes.data(), 64, 0);
  if (length > kMaxHeaderBytes) refuse("Its header claims {} bytes, past the limit of {}.", length, kMaxHeaderBytes);
  if (length > bytes.size() - kLengthBytes) refuse("It ends inside its header of {} bytes. It was cut short.", length);
  return bytes.substr(kLengthBytes, length);
}

Json parse_header(std::string_view text) {
  require_shallow(text, kMaxHeaderNesting, "Its header");
  Json header = Json::parse(text, nullptr, false);
  // The parser takes a NUL for the end of the text.
  if (!header.is_object() || text.find('\0') != std::string_view::npos)
    refuse("Its header is not valid JSON. The file is damaged.");
  return header;
}

Shape read_sizes(const Json& entry, const char* key) {
  const auto is_size = [](const Json& size) { return size.is_number_unsigned() && size.get<std::int64_t>() >= 0; };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::ranges::all_of(*list, is_size)) {
    refuse("Its \"{}\" must be a list of whole numbers from 0 up.", key);
  }
  if (list->size() > kMaxRank) refuse("Its \"{}\" is past the limit of {} numbers.", key, kMaxRank);
  return list->get<Shape>();
}

DType read_type(const Json& entry) {
  const auto code = entry.find("dtype");
  if (code == entry.end() || !code->is_string()) refuse("It has no \"dtype\".");
  const auto* type = std::ranges::find(kTypeCodes, code->get<std::string>(), &TypeCode::second);
  if (type == kTypeCodes.end())
    refuse("Its type '{}' is not one that sievemm knows.", excerpt(code->get<std::string>()));
  return type->first;
}

HeaderEntry read_entry(const std::string& tensor_name, const Json& entry) {
  const Declaration tensor = {tensor_name, read_type(entry), read_sizes(entry, "shape")};
  const Shape offsets = read_sizes(entry, "data_offsets");
  if (offsets.size() != 2 || offsets[1] - offsets[0] != whole_bytes(tensor)) {
    refuse("{} {} takes {} bytes, which its \"data_offsets\" do not span. The header is damaged.",
           to_string(tensor.shape), name(tensor.dtype), whole_bytes(tensor));
  }
  return {tensor, offsets[0], offsets[1]};
}

Metadata read_metadata(const Json& object) {
  if (object.is_null()) return {};
  if (!object.is_object() || !std::ranges::all_of(object, [](const Json& v) { return v.is_string(); })) {
    refuse("Its {} must map names to strings.", kMetadataKey);
  }
  return object.get<Metadata>();
}

void require_exact_cover(std::vector<HeaderEntry>& entries, std::int64_t data_bytes) {
  std::ranges::sort(entries, {}, [](const HeaderEntry& entry) { return std::pair(entry.begin, entry.end); });
  std::int64_t reached = 0;
  for (const auto& [tensor, begin, end] : entries) {
    if (begin != reached) {
      refuse(
          "The tensor '{}' starts at byte {} of the data, not at {}, where the one before it ends. The header is "
          "damaged.",
          tensor.name, begin, reached);
    }
    if (end > data_bytes) {
      refuse("The tensor '{}' ends at byte {} of the data, and the file holds only {}. It was cut short.", tensor.name,
             end, data_bytes);
    }
    reached = end;
  }
  if (reached != data_bytes) refuse("{} bytes follow its last tensor. The file is damaged.", data_bytes - reached);
}

}  // namespace

Safetensors read_safetensors(const MappedFile& file) {
  const std::string_view text = header_text(file.bytes());
  const Json header = parse_header(text);
  Safetensors result;
  std::vector<HeaderEntry> entries;
  for (const auto& item : header.items()) {
    if (item.key() == kMetadataKey) {
      result.metadata = read_metadata(item.value());
    } else {
      entries.push_back(about("tensor '" + item.key() + "'", [&] { return read_entry(item.key(), item.value()); }));
    }
  }
  const std::size_t data_start = kLengthBytes + text.size();
  require_exact_cover(entries, static_cast<std::int64_t>(file.bytes().size() - data_start));
  for (const auto& [tensor, begin, end] : entries) {
    result.tensors.emplace(tensor.name, file.tensor_at(data_start + begin, tensor.dtype, tensor.shape));
  }
  return result;
}

SafetensorsLayout lay_out_safetensors(std::vector<Declaration> tensors, const Metadata& metadata) {
  std::ranges::stable_sort(tensors, std::greater(), [](const Declaration& tensor) { return bit_width(tensor.dtype); });
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  SafetensorsLayout layout;
  std::int64_t end = 0;
  for (const Declaration& tensor : tensors) {
    if (tensor.name == kMetadataKey || !layout.offsets.emplace(tensor.name, end).second) {
      refuse("The name '{}' would stand twice in the file. Rename the tensor, or leave it unpacked.", tensor.name);
    }
    require_rank(tensor.shape);
    const std::int64_t begin = std::exchange(end, end + whole_bytes(tensor));
    header[tensor.name] = {{"dtype", std::ranges::find(kTypeCodes, tensor.dtype, &TypeCode::first)->second},
                           {"shape", tensor.shape},
                           {"data_offsets", {begin, end}}};
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.resize(round_up(std::ssize(text), 8), ' ');
  if (text.size() > kMaxHeaderBytes) {
    refuse("Its header would take {} bytes, past the limit of {}. Write fewer tensors.", text.size(), kMaxHeaderBytes);
  }
  layout.header = std::string(kLengthBytes, '\0') + text;
  store_bits(layout.header.data(), 64, 0, text.size());
  for (auto& [tensor, offset] : layout.offsets) offset += std::ssize(layout.header);
  return layout;
}

}  // namespace sievemm::io
