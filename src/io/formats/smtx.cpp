#include "io/formats/smtx.hpp"

#include <algorithm>
#include <limits>
#include <memory>
#include <vector>

#include "core/numbers.hpp"
#include "io/contents.hpp"

namespace sievemm::io {
namespace {

bool is_line_end(char c) { return c == '\n' || c == '\r'; }
bool is_separator(char c) { return c == ' ' || c == ',' || c == '\t' || is_line_end(c); }

/// Reads lines of whole numbers, and skips blank ones. Memory grows with what is read, not with what is announced.
class SmtxLines {
 public:
  explicit SmtxLines(std::string_view text) : rest_(text) {}

  template <class Number>
  std::vector<Number> read(std::string_view what, std::uint64_t expected) {
    std::vector<Number> numbers;
    if (expected == 0) return numbers;
    skip_while(is_separator);
    while (!rest_.empty() && !is_line_end(rest_.front())) {
      const std::string_view word = skip_while([](char c) { return !is_separator(c); });
      const std::optional<Number> number = parse_number<Number>(word);
      if (!number) {
        refuse("'{}' stands among the {}, which must be whole numbers from 0 to {}, in plain ASCII.", excerpt(word),
               what, std::numeric_limits<Number>::max());
      }
      numbers.push_back(*number);
      skip_while([](char c) { return is_separator(c) && !is_line_end(c); });
    }
    if (numbers.size() != expected) {
      refuse("The line of {} holds {} numbers, not {}. The file was cut short, or is not in the .smtx format.", what,
             numbers.size(), expected);
    }
    return numbers;
  }

  void require_end() {
    skip_while(is_separator);
    if (!rest_.empty()) {
      refuse("'{}' follows the column indices. An .smtx file ends with them, and holds no values.", excerpt(rest_));
    }
  }

 private:
  template <class Predicate>
  std::string_view skip_while(Predicate matches) {
    const std::string_view skipped(rest_.begin(), std::ranges::find_if_not(rest_, matches));
    rest_.remove_prefix(skipped.size());
    return skipped;
  }

  std::string_view rest_;
};

template <class Element>
ConstTensor as_tensor(DType dtype, std::vector<Element> elements) {
  const auto owner = std::make_shared<std::vector<Element>>(std::move(elements));
  return ConstTensor({owner->data(), dtype, {std::ssize(*owner)}}, owner);
}

/// Without values, the order within a row carries no meaning.
void sort_rows(const std::vector<std::uint64_t>& offsets, std::vector<std::uint32_t>& columns) {
  for (std::size_t row = 0; row + 1 < offsets.size(); ++row) {
    std::uint32_t* first = columns.data() + offsets[row];
    std::uint32_t* last = columns.data() + offsets[row + 1];
    if (!std::is_sorted(first, last)) std::sort(first, last);
    if (const std::uint32_t* twice = std::adjacent_find(first, last); twice != last) {
      refuse("Row {} names column {} twice. A mask names each nonzero once.", row, *twice);
    }
  }
}

/// A file cut inside its last number still has the right count of them, but that number has shrunk.
bool looks_cut(std::string_view text, const std::vector<std::uint64_t>& offsets,
               const std::vector<std::uint32_t>& columns) {
  const std::size_t count = columns.size();
  if (count < 2 || is_separator(text.back()) || std::ranges::binary_search(offsets, count - 1)) return false;
  return columns[count - 1] <= columns[count - 2];
}

}  // namespace

Matrix read_smtx(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (trim(text).empty()) refuse("It is empty. An .smtx file starts with the line `rows, columns, nonzeros`.");
  SmtxLines lines(text);
  const auto sizes = lines.read<std::uint32_t>("sizes (rows, columns, nonzeros)", 3);
  auto offsets = lines.read<std::uint64_t>("row offsets", std::uint64_t{sizes[0]} + 1);
  auto columns = lines.read<std::uint32_t>("column indices", sizes[2]);
  lines.require_end();
  if (offsets.front() != 0 || offsets.back() != columns.size() || !std::ranges::is_sorted(offsets)) {
    refuse(
        "The row offsets must start at 0, never fall, and end at the count of nonzeros, {}. These run from {} to {}.",
        columns.size(), offsets.front(), offsets.back());
  }
  if (looks_cut(text, offsets, columns)) {
    refuse("The last column index, {}, is out of order and no line end follows it. The file seems cut short.",
           columns.back());
  }
  sort_rows(offsets, columns);
  offsets.pop_back();
  const ConstTensor ones = as_tensor(DType::f32, std::vector<float>(columns.size(), 1));
  return {sizes[0], sizes[1],
          CsrForm{as_tensor(DType::s64, std::move(offsets)), as_tensor(DType::u32, std::move(columns)), ones}};
}

}  // namespace sievemm::io
