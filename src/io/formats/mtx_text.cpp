#include "io/formats/mtx_text.hpp"

#include <bit>
#include <limits>
#include <string>

#include "core/numbers.hpp"
#include "core/text.hpp"
#include "io/contents.hpp"

namespace sievemm::io::mtx {
namespace {

constexpr std::string_view kBanner = "%%MatrixMarket matrix coordinate real general";
constexpr std::int64_t kMaxSize = std::numeric_limits<std::uint32_t>::max();
constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

bool is_blank(char c) { return c == ' ' || c == '\t'; }
bool is_plain(char c) { return (c >= ' ' && c <= '~') || c == '\t'; }

std::string_view without_plus(std::string_view word) {
  return word.starts_with('+') && !word.starts_with("+-") ? word.substr(1) : word;
}

/// Fortran writes the exponent of a double with a D.
std::optional<double> parse_real(std::string_view word) {
  if (const auto number = parse_number<double>(word)) return number;
  std::string respelled = lower_case(word);
  std::ranges::replace(respelled, 'd', 'e');
  return parse_number<double>(respelled);
}

DType parse_field(const std::string& field, std::int64_t line) {
  if (field == "real" || field == "double" || field == "pattern") return DType::f64;
  if (field == "integer") return DType::s64;
  if (field == "unsigned-integer") return DType::u64;  // as SciPy writes
  if (field == "complex") {
    refuse_line(line, "The matrix is complex, and sievemm takes real ones. Save its real and imaginary parts apart.");
  }
  refuse_line(line, fmt::format("'{}' is not a field. It must be real, integer or pattern.", excerpt(field)));
}

Symmetry parse_symmetry(const std::string& word, std::int64_t line) {
  if (word == "general") return Symmetry::general;
  if (word == "symmetric") return Symmetry::symmetric;
  if (word == "skew-symmetric") return Symmetry::skew;
  if (word == "hermitian") {
    refuse_line(line, "A hermitian matrix is complex, and sievemm takes real ones. If it is real, call it symmetric.");
  }
  refuse_line(line,
              fmt::format("'{}' is not a symmetry. It must be general, symmetric or skew-symmetric.", excerpt(word)));
}

/// A symmetric array holds the lower triangle, and a skew-symmetric one that without the diagonal.
std::int64_t values_in_array(const Header& header) {
  if (header.symmetry == Symmetry::general) return header.rows * header.columns;
  return header.rows * (header.rows + (header.symmetry == Symmetry::skew ? -1 : 1)) / 2;
}

}  // namespace

Lines::Lines(std::string_view text) : rest_(text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
}

std::string_view Lines::next_line() {
  const std::string_view line(rest_.begin(),
                              std::ranges::find_if(rest_, [](char c) { return c == '\n' || c == '\r'; }));
  rest_.remove_prefix(line.size());
  if (!rest_.empty()) rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : 1);
  ++number_;
  return line;
}

void Lines::split_words(std::string_view line) {
  line_ = line;
  if (const auto* odd = std::ranges::find_if_not(line, is_plain); odd != line.end()) {
    refuse_line(number_, fmt::format("Byte {} is {:#04x}, but outside comments the file must be plain ASCII text, not "
                                     "compressed or UTF-16. Remove the character, or convert the file.",
                                     odd - line.begin() + 1, static_cast<unsigned char>(*odd)));
  }
  for (word_count_ = 0; word_count_ <= kMaxWords; ++word_count_) {
    const auto* first = std::ranges::find_if_not(line, is_blank);
    if (first == line.end()) return;
    const auto* last = std::find_if(first, line.end(), is_blank);
    words_[word_count_] = {first, last};
    line = {last, line.end()};
  }
}

bool Lines::advance() {
  while (!rest_.empty()) {
    const std::string_view line = next_line();
    split_words(line.substr(0, line.find('%')));
    if (word_count_ > 0) return true;
  }
  return false;
}

void Lines::require_words(int count, std::string_view form) const {
  if (word_count_ == count) return;
  if (word_count_ > count) {
    refuse_line(number_, fmt::format("'{}' is a word too many: the form is `{}`.", excerpt(words_[count]), form));
  }
  refuse_line(number_, fmt::format("'{}' is not of the form `{}`, with spaces or tabs between the words.",
                                   excerpt(trim(line_)), form));
}

std::int64_t Lines::whole_number(int word, std::string_view what, std::int64_t least, std::int64_t most) const {
  const auto number = parse_number<std::int64_t>(without_plus(words_[word]));
  if (number && *number >= least && *number <= most) return *number;
  refuse_line(number_, fmt::format("The {} is '{}', but it must be a whole number from {} to {}.", what,
                                   excerpt(words_[word]), least, most));
}

std::uint64_t Lines::value(int word, DType dtype) const {
  const std::string_view text = without_plus(words_[word]);
  if (dtype == DType::f64) {
    if (const auto real = parse_real(text)) return std::bit_cast<std::uint64_t>(*real);
    refuse_line(number_, fmt::format("'{}' is not a number within the range of f64. Write it as in -1.5 or 2e-3.",
                                     excerpt(words_[word])));
  }
  if (dtype == DType::u64) {
    if (const auto integer = parse_number<std::uint64_t>(text)) return *integer;
  } else if (const auto integer = parse_number<std::int64_t>(text)) {
    return *integer;
  }
  refuse_line(number_, fmt::format("'{}' is not an integer that fits {}. If the values are real, say so in the banner.",
                                   excerpt(words_[word]), name(dtype)));
}

Header Lines::read_banner() {
  while (word_count_ == 0 && !rest_.empty()) split_words(next_line());
  if (word_count_ == 0) refuse("It is empty. A Matrix Market file starts with a line such as `{}`.", kBanner);
  const auto word = [this](int index) { return lower_case(words_[index]); };
  if (word(0) != "%%matrixmarket" && word(0) != "%matrixmarket") {
    refuse_line(number_, fmt::format("'{}' is no banner. A Matrix Market file starts with a line such as `{}`.",
                                     excerpt(line_), kBanner));
  }
  require_words(kMaxWords, "%%MatrixMarket matrix FORMAT FIELD SYMMETRY");
  if (word(1) != "matrix") refuse_line(number_, fmt::format("It holds a '{}'. Save it as a matrix.", excerpt(word(1))));
  if (word(2) != "coordinate" && word(2) != "array") {
    refuse_line(number_, fmt::format("'{}' is not a format. It must be coordinate or array.", excerpt(word(2))));
  }
  const Symmetry symmetry = parse_symmetry(word(4), number_);
  const Header header{word(2) == "array", word(3) == "pattern", parse_field(word(3), number_), symmetry};
  if (header.is_pattern && (header.is_array || symmetry == Symmetry::skew)) {
    refuse_line(number_, "A pattern has no values, so it can't be an array or skew-symmetric. Correct the banner.");
  }
  return header;
}

Header Lines::read_header() {
  Header header = read_banner();
  if (!advance()) refuse_line(number_, "The file ends before its line of sizes. It seems cut short.");
  require_words(header.is_array ? 2 : 3, header.is_array ? "rows columns" : "rows columns entries");
  header.size_line = number_;
  header.rows = whole_number(0, "count of rows", 0, kMaxSize);
  header.columns = whole_number(1, "count of columns", 0, kMaxSize);
  if (header.rows > 0 && header.columns > kMaxElements / header.rows) {
    refuse_line(number_, fmt::format("{}x{} is past the limit of 2^56 elements. Split the matrix.", header.rows,
                                     header.columns));
  }
  if (header.symmetry != Symmetry::general && header.rows != header.columns) {
    refuse_line(number_, fmt::format("The matrix is {}x{}, but only a square one has a symmetry. Call it general.",
                                     header.rows, header.columns));
  }
  header.entries = header.is_array ? values_in_array(header) : whole_number(2, "count of entries", 0, kMaxElements);
  return header;
}

}  // namespace sievemm::io::mtx
