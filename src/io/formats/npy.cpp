#include "io/formats/npy.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "core/numbers.hpp"
#include "core/options.hpp"
#include "io/contents.hpp"

namespace sievemm::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kLengthAt = kMagic.size() + 2;
constexpr std::size_t kMaxNpyHeaderBytes = kMaxNpyStart - kLengthAt - 4;

using NpyTypeCode = std::pair<DType, std::string_view>;
constexpr auto kNpyTypeCodes = std::to_array<NpyTypeCode>({{DType::f16, "f2"},
                                                           {DType::f32, "f4"},
                                                           {DType::f64, "f8"},
                                                           {DType::s8, "i1"},
                                                           {DType::s16, "i2"},
                                                           {DType::s32, "i4"},
                                                           {DType::s64, "i8"},
                                                           {DType::u8, "u1"},
                                                           {DType::u16, "u2"},
                                                           {DType::u32, "u4"},
                                                           {DType::u64, "u8"},
                                                           {DType::boolean, "b1"},
                                                           {DType::c64, "c8"}});

struct NpyHeader {
  std::string_view descr;
  std::string_view type_code;  ///< descr without its byte order
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;

  DType dtype() const {
    const auto* type = std::ranges::find(kNpyTypeCodes, type_code, &NpyTypeCode::second);
    if (type != kNpyTypeCodes.end()) return type->first;
    refuse(
        "NumPy's type '{}' is not one that sievemm reads. Save floats or integers of up to 64 bits; bf16 and fp8 "
        "need .safetensors.",
        excerpt(descr));
  }
};

/// Reads {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } with its keys in any order.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    std::set<std::string_view> seen;
    expect("{");
    read_items_until("}", [&] {
      const std::string_view key = quoted();
      seen.insert(key);
      expect(":");
      read_value(key);
    });
    if (seen.size() != 3) refuse("The .npy header must have the keys descr, fortran_order and shape.");
    return header_;
  }

 private:
  [[noreturn]] void refuse_here() const { refuse("The .npy header is damaged at '{}'.", excerpt(rest_)); }

  bool accept(std::string_view token) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse_here();
  }

  template <class ReadItem>
  void read_items_until(std::string_view end, const ReadItem& read_item) {
    while (!accept(end)) {
      read_item();
      if (!accept(",")) return expect(end);
    }
  }

  std::string_view take(std::size_t length) {
    if (length == std::string_view::npos) refuse_here();
    return std::exchange(rest_, rest_.substr(length)).substr(0, length);
  }

  std::string_view quoted() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view text = take(rest_.find(quote));
    expect(quote);
    return text;
  }

  void read_value(std::string_view key) {
    if (key == "descr") {
      if (accept("[")) refuse("It holds records, not numbers. Save one field as a plain array.");
      read_type(quoted());
    } else if (key == "fortran_order") {
      header_.fortran_order = accept("True");
      if (!header_.fortran_order) expect("False");
    } else if (key == "shape") {
      header_.shape.clear();
      expect("(");
      read_items_until(")", [&] { read_size(); });
    } else {
      refuse("The .npy header has the unknown key '{}'.", excerpt(key));
    }
  }

  void read_type(std::string_view descr) {
    header_.big_endian = descr.starts_with('>');
    header_.descr = descr;
    header_.type_code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  }

  void read_size() {
    const std::optional<std::int64_t> size = parse_number<std::int64_t>(take(rest_.find_first_not_of("0123456789")));
    if (!size) refuse_here();
    accept("L");  // Python 2's long
    if (header_.shape.size() == kMaxRank) refuse("The shape is past the limit of {} dimensions.", kMaxRank);
    header_.shape.push_back(*size);
  }

  std::string_view rest_;
  NpyHeader header_;
};

std::string_view npy_header_text(std::string_view bytes) {
  if (bytes.size() < kLengthAt + 4) refuse("It ends inside its header. It was cut short.");
  if (!bytes.starts_with(kMagic)) refuse("It does not start as a .npy file does. Write it with numpy.save.");
  const int version = static_cast<unsigned char>(bytes[kMagic.size()]);
  if (version < 1 || version > 3) refuse("It has .npy version {}, and sievemm reads 1 to 3.", version);
  const int length_bytes = version == 1 ? 2 : 4;
  const std::size_t length = load_bits(bytes.data() + kLengthAt, 8 * length_bytes, 0);
  if (length > kMaxNpyHeaderBytes)
    refuse("Its header claims {} bytes, past the limit of {}.", length, kMaxNpyHeaderBytes);
  const std::string_view text = bytes.substr(kLengthAt + length_bytes, length);
  if (text.size() < length) refuse("It ends inside its header. It was cut short.");
  return text;
}

ConstTensor byte_swapped(const TensorView& tensor) {
  const Tensor result = convert(tensor, tensor.dtype);
  const int word = tensor.dtype == DType::c64 ? 4 : bit_width(tensor.dtype) / 8;
  char* const end = result.as<char>() + bytes_of(tensor).size();
  for (char* first = result.as<char>(); first < end; first += word) std::reverse(first, first + word);
  return result;
}

}  // namespace

ConstTensor read_npy(const MappedFile& file) {
  const std::string_view text = npy_header_text(file.bytes());
  const NpyHeader header = HeaderParser(text).parse();
  ConstTensor tensor = file.tensor_from(text.end() - file.bytes().begin(), header.dtype(), header.shape);
  tensor = header.big_endian ? byte_swapped(tensor) : aligned(tensor);
  if (header.fortran_order) {
    tensor.strides = row_major_strides({header.shape.rbegin(), header.shape.rend()});
    std::ranges::reverse(tensor.strides);
  }
  return tensor;
}

std::size_t npy_file_size(std::string_view start) {
  const std::string_view text = npy_header_text(start);
  const NpyHeader header = HeaderParser(text).parse();
  return text.end() - start.begin() + bytes_of(header.dtype(), header.shape);
}

std::optional<std::string> read_npy_word(std::string_view start) {
  const std::string_view text = npy_header_text(start);
  if (HeaderParser(text).parse().type_code.find_first_of("SU") != 0) return std::nullopt;
  std::string word(text.end(), start.end());
  std::erase(word, '\0');  // a character of type U has four bytes
  return word;
}

std::string npy_header(DType dtype, const Shape& shape) {
  const auto* type = std::ranges::find(kNpyTypeCodes, dtype, &NpyTypeCode::first);
  if (type == kNpyTypeCodes.end()) {
    refuse(".npy has no {} type. Write a .safetensors file or, for a product, ask for f32{}.", name(dtype),
           command_hint("out_dtype", "f32"));
  }
  require_rank(shape);
  require_backed_rows(shape);
  std::string sizes;
  for (const std::int64_t size : shape) sizes += fmt::format("{}, ", size);
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                 bit_width(dtype) == 8 ? '|' : '<', type->second, sizes);
  constexpr std::int64_t kTextAt = kLengthAt + 2;
  text.resize(round_up(kTextAt + std::ssize(text) + 1, 64) - kTextAt, ' ');
  text.back() = '\n';
  std::string header = std::string(kMagic) + std::string{1, 0, 0, 0};
  store_bits(header.data() + kLengthAt, 16, 0, text.size());
  return header + text;
}

}  // namespace sievemm::io
