// Memory grows with the entries that were read, and not with those that the header announces.
#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "core/context.hpp"
#include "core/element.hpp"
#include "io/contents.hpp"
#include "io/formats/mtx.hpp"
#include "io/formats/mtx_text.hpp"

namespace sievemm::io {
namespace {

using mtx::Header;
using mtx::Lines;
using mtx::refuse_line;
using mtx::Symmetry;

struct MtxEntry {
  std::uint32_t row;
  std::uint32_t column;
  std::uint64_t bits;
  std::int64_t line;
  bool is_mirrored;

  std::uint64_t place() const { return std::uint64_t{row} << 32 | column; }
};

/// Calls `read()` on the line of each entry.
template <class Read>
void for_each_entry(Lines& lines, const Header& header, const Read& read) {
  for (std::int64_t count = 0; count < header.entries; ++count) {
    if (!lines.advance()) {
      refuse_line(lines.number(),
                  fmt::format("The file ends after {} of the {} entries that line {} calls for. It seems cut short.",
                              count, header.entries, header.size_line));
    }
    read();
  }
  if (lines.advance()) {
    refuse_line(lines.number(), fmt::format("More follows the {} entries that line {} calls for. Correct the sizes.",
                                            header.entries, header.size_line));
  }
}

/// The value on the other side of the diagonal.
std::uint64_t mirrored(std::uint64_t bits, const Header& header, std::int64_t line) {
  if (header.symmetry != Symmetry::skew || is_zero(header.dtype, bits)) return bits;
  const std::uint64_t sign = element_format(header.dtype).sign_bit();
  if (header.dtype == DType::f64) return bits ^ sign;
  if (header.dtype == DType::u64 || bits == sign) {
    refuse_line(line,
                fmt::format("The negative of this value does not fit {}. Call the field real.", name(header.dtype)));
  }
  return -bits;
}

Matrix read_mtx_array(Lines& lines, const Header& header) {
  about(fmt::format("Line {}", header.size_line), [&] { require_backed_rows({header.rows, header.columns}); });
  const bool is_general = header.symmetry == Symmetry::general;
  std::vector<std::uint64_t> values;  // in a triangle, each is followed by its mirror image
  for_each_entry(lines, header, [&] {
    lines.require_words(1, "value");
    values.push_back(lines.value(0, header.dtype));
    if (!is_general) values.push_back(mirrored(values.back(), header, lines.number()));
  });
  const Tensor dense = zeros(header.dtype, {header.rows, header.columns});
  auto* elements = dense.as<std::uint64_t>();
  const std::int64_t below_diagonal = header.symmetry == Symmetry::skew ? 1 : 0;
  for (std::int64_t column = 0, next = 0; next < std::ssize(values); ++column) {
    for (std::int64_t row = is_general ? 0 : column + below_diagonal; row < header.rows; ++row) {
      elements[row * header.columns + column] = values[next++];
      if (!is_general) elements[column * header.columns + row] = values[next++];
    }
  }
  return dense;
}

std::vector<MtxEntry> read_entries(Lines& lines, const Header& header) {
  std::vector<MtxEntry> entries;
  for_each_entry(lines, header, [&] {
    lines.require_words(header.is_pattern ? 2 : 3, header.is_pattern ? "row column" : "row column value");
    const auto row = static_cast<std::uint32_t>(lines.whole_number(0, "row", 1, header.rows) - 1);
    const auto column = static_cast<std::uint32_t>(lines.whole_number(1, "column", 1, header.columns) - 1);
    const std::uint64_t bits = header.is_pattern ? std::bit_cast<std::uint64_t>(1.0) : lines.value(2, header.dtype);
    const std::int64_t line = lines.number();
    entries.push_back({row, column, bits, line, false});
    if (header.symmetry != Symmetry::general && row != column) {
      entries.push_back(
          {.row = column, .column = row, .bits = mirrored(bits, header, line), .line = line, .is_mirrored = true});
    } else if (header.symmetry == Symmetry::skew && !is_zero(header.dtype, bits)) {
      refuse_line(line, "A skew-symmetric matrix has zeros on its diagonal. Drop the entry, or correct the banner.");
    }
  });
  return entries;
}

/// Returns whether the sum fits.
bool add_to(std::uint64_t& sum, std::uint64_t term, DType dtype) {
  if (dtype == DType::u64) return !__builtin_add_overflow(sum, term, &sum);
  if (dtype == DType::s64) {
    std::int64_t total = 0;
    const bool overflows =
        __builtin_add_overflow(static_cast<std::int64_t>(sum), static_cast<std::int64_t>(term), &total);
    sum = total;
    return !overflows;
  }
  const auto left = std::bit_cast<double>(sum);
  const auto right = std::bit_cast<double>(term);
  sum = std::bit_cast<std::uint64_t>(left + right);
  return std::isfinite(left + right) || !std::isfinite(left) || !std::isfinite(right);
}

void add_duplicate(MtxEntry& first, const MtxEntry& again, DType dtype) {
  if (first.is_mirrored != again.is_mirrored) {
    refuse_line(again.line,
                fmt::format("This entry mirrors that of line {}, but a file with a symmetry holds only one of "
                            "the two. Drop it, or call the matrix general.",
                            first.line));
  }
  if (!add_to(first.bits, again.bits, dtype)) {
    refuse_line(again.line,
                fmt::format("This entry repeats the place of line {}, and their sum does not fit {}. Scale the values.",
                            first.line, name(dtype)));
  }
}

/// Sorts the entries, and adds those of one place in the file's order.
void merge_entries(std::vector<MtxEntry>& entries, DType dtype) {
  std::ranges::stable_sort(entries, {}, [](const MtxEntry& entry) { return entry.place(); });
  std::size_t kept = 0;
  for (const MtxEntry& entry : entries) {
    if (kept > 0 && entries[kept - 1].place() == entry.place()) {
      add_duplicate(entries[kept - 1], entry, dtype);
    } else {
      entries[kept++] = entry;
    }
  }
  entries.resize(kept);
}

Matrix read_mtx_coordinates(Lines& lines, const Header& header) {
  about(fmt::format("Line {}", header.size_line), [&] { require_backed_rows(header.rows, header.entries); });
  std::vector<MtxEntry> entries = read_entries(lines, header);
  merge_entries(entries, header.dtype);
  const Tensor offsets = zeros(DType::s64, {header.rows});
  const Tensor columns = zeros(DType::u32, {std::ssize(entries)});
  const Tensor values = zeros(header.dtype, columns.shape);
  for (std::int64_t row = 0, next = 0; row < header.rows; ++row) {
    offsets.as<std::int64_t>()[row] = next;
    for (; next < std::ssize(entries) && entries[next].row == row; ++next) {
      columns.as<std::uint32_t>()[next] = entries[next].column;
      values.as<std::uint64_t>()[next] = entries[next].bits;
    }
  }
  return {header.rows, header.columns, CsrForm{offsets, columns, values}};
}

}  // namespace

Matrix read_mtx(std::string_view text) {
  Lines lines(text);
  const Header header = lines.read_header();
  return header.is_array ? read_mtx_array(lines, header) : read_mtx_coordinates(lines, header);
}

}  // namespace sievemm::io
