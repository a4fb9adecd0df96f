#include "io/formats/scipy_sparse.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "core/element.hpp"
#include "io/contents.hpp"
#include "io/unpacking.hpp"
#include "sparsity/elements.hpp"

namespace sievemm::io {
namespace {

constexpr std::string_view kScipyRemedy = "The file is damaged: save it again with scipy.sparse.save_npz.";

/// A vector of integers, of whichever width SciPy chose.
class Indices {
 public:
  Indices(const ReadArray& read, const std::string& array_name, std::optional<std::int64_t> count = {})
      : array_(contiguous(read(array_name))) {
    const bool is_index = array_.dtype == DType::s32 || array_.dtype == DType::s64;
    if (!is_index || array_.rank() != 1 || size() != count.value_or(size())) {
      refuse("Its array '{}' is {} {}, but must be a vector of {} s32 or s64 numbers. {}", array_name,
             to_string(array_.shape), name(array_.dtype), count.value_or(array_.size()), kScipyRemedy);
    }
  }

  std::int64_t size() const { return array_.shape[0]; }
  std::int64_t operator[](std::int64_t i) const {
    return array_.dtype == DType::s32 ? array_.as<std::int32_t>()[i] : array_.as<std::int64_t>()[i];
  }

 private:
  ConstTensor array_;
};

/// Empty if the sum does not fit the type.
std::optional<std::uint64_t> sum_of(DType dtype, std::uint64_t left, std::uint64_t right) {
  const ElementFormat& format = element_format(dtype);
  if (format.is_float() || format.bits < 64) {
    const double first = decode(dtype, left);
    const double second = decode(dtype, right);
    if (std::isinf(first + second) && std::isfinite(first) && std::isfinite(second)) return std::nullopt;
    return encode(dtype, first + second);
  }
  const std::uint64_t sum = left + right;
  const bool overflows = dtype == DType::u64 ? sum < left : ((left ^ sum) & (right ^ sum) & format.sign_bit()) != 0;
  return overflows ? std::nullopt : std::optional(sum);
}

/// Collects the places of the elements of `data`.
class Entries {
 public:
  Entries(std::int64_t row_count, std::int64_t column_count, const ConstTensor& values)
      : rows(row_count), columns(column_count), data(contiguous(values)) {
    if (!is_numeric(data.dtype)) refuse("The matrix is complex. Save its real and imaginary parts apart.");
    require_room_to_unpack(data.size() * (sizeof(Entry) + sizeof(std::uint32_t) + 2 * byte_size(data.dtype, 1)));
  }

  void require_rank(int rank) const {
    if (data.rank() != rank)
      refuse("Its array 'data' is {}, but must have {} dimensions. {}", to_string(data.shape), rank, kScipyRemedy);
  }

  std::uint64_t bits(std::int64_t element) const { return load_bits(data.data, bit_width(data.dtype), element); }

  void add(std::int64_t row, std::int64_t column, std::int64_t element) {
    if (row < 0 || row >= rows || column < 0 || column >= columns) {
      refuse("An entry has row {} and column {}, outside the {}x{} matrix. {}", row, column, rows, columns,
             kScipyRemedy);
    }
    entries_.push_back({static_cast<std::uint64_t>(row) << 32 | column, bits(element)});
  }

  /// `offsets` is how many the file stores, which back the rows as its entries do.
  Matrix to_csr(std::int64_t offsets) {
    require_backed_rows(rows, data.size() + offsets);
    require_room_to_unpack(rows * sizeof(std::int64_t));
    merge();
    const Tensor starts = zeros(DType::s64, {rows});
    const Tensor indices = zeros(DType::u32, {std::ssize(entries_)});
    const Tensor values = zeros(data.dtype, indices.shape);
    std::int64_t next = 0;
    for (std::int64_t row = 0; row < rows; ++row) {
      starts.as<std::int64_t>()[row] = next;
      for (; next < std::ssize(entries_) && entries_[next].row() == row; ++next) {
        indices.as<std::uint32_t>()[next] = entries_[next].column();
        store_bits(values.data, bit_width(data.dtype), next, entries_[next].bits);
      }
    }
    return {rows, columns, CsrForm{starts, indices, values}};
  }

  const std::int64_t rows;
  const std::int64_t columns;
  const ConstTensor data;

 private:
  struct Entry {
    std::uint64_t place;
    std::uint64_t bits;

    std::uint32_t row() const { return place >> 32; }
    std::uint32_t column() const { return static_cast<std::uint32_t>(place); }
  };

  void merge() {
    if (!std::ranges::is_sorted(entries_, {}, &Entry::place)) std::ranges::stable_sort(entries_, {}, &Entry::place);
    std::size_t kept = 0;
    for (const Entry& entry : entries_) {
      if (kept == 0 || entries_[kept - 1].place != entry.place) {
        entries_[kept++] = entry;
      } else if (const auto sum = sum_of(data.dtype, entries_[kept - 1].bits, entry.bits)) {
        entries_[kept - 1].bits = *sum;
      } else {
        refuse("The entries at row {} and column {} add up to more than {} holds. Save it in a wider type.",
               entry.row(), entry.column(), name(data.dtype));
      }
    }
    entries_.resize(kept);
  }

  std::vector<Entry> entries_;
};

/// Calls `visit(line, index, entry)`, where a line is a row of CSR or BSR, or a column of CSC.
template <class Visit>
void for_each_compressed(const ReadArray& read, std::int64_t lines, std::int64_t count, const Visit& visit) {
  const Indices offsets(read, "indptr", lines + 1);
  const Indices indices(read, "indices", count);
  if (offsets[0] != 0) refuse("Its array 'indptr' starts at {}, not at 0. {}", offsets[0], kScipyRemedy);
  for (std::int64_t line = 0; line < lines; ++line) {
    if (offsets[line + 1] < offsets[line] || offsets[line + 1] > count) {
      refuse("Its array 'indptr' goes from {} to {}, but may neither fall nor pass the {} entries. {}", offsets[line],
             offsets[line + 1], count, kScipyRemedy);
    }
    for (std::int64_t i = offsets[line]; i < offsets[line + 1]; ++i) visit(line, indices[i], i);
  }
}

Matrix read_compressed(Entries& entries, const ReadArray& read, bool by_rows) {
  entries.require_rank(1);
  for_each_compressed(read, by_rows ? entries.rows : entries.columns, entries.data.size(),
                      [&](std::int64_t line, std::int64_t index, std::int64_t i) {
                        entries.add(by_rows ? line : index, by_rows ? index : line, i);
                      });
  return entries.to_csr(by_rows ? entries.rows : 0);
}

Matrix read_blocks(Entries& entries, const ReadArray& read) {
  entries.require_rank(3);
  const std::int64_t height = entries.data.shape[1];
  const std::int64_t width = entries.data.shape[2];
  if (height == 0 || width == 0 || entries.rows % height != 0 || entries.columns % width != 0) {
    refuse("Blocks of {}x{} do not tile its {}x{} matrix. {}", height, width, entries.rows, entries.columns,
           kScipyRemedy);
  }
  const auto add_block = [&](std::int64_t row, std::int64_t column, std::int64_t block) {
    if (column < 0 || column >= entries.columns / width) {
      refuse("A block has column {}, and the matrix has {}. {}", column, entries.columns / width, kScipyRemedy);
    }
    for (std::int64_t i = 0; i < height * width; ++i) {
      entries.add(row * height + i / width, column * width + i % width, block * height * width + i);
    }
  };
  for_each_compressed(read, entries.rows / height, entries.data.shape[0], add_block);
  return entries.to_csr(entries.rows / height);
}

Matrix read_coordinates(Entries& entries, const ReadArray& read) {
  entries.require_rank(1);
  const Indices rows(read, "row", entries.data.size());
  const Indices columns(read, "col", rows.size());
  for (std::int64_t i = 0; i < rows.size(); ++i) entries.add(rows[i], columns[i], i);
  return entries.to_csr(0);
}

/// Element j of a diagonal lies in column j. Those outside the matrix are padding.
Matrix read_diagonals(Entries& entries, const ReadArray& read) {
  entries.require_rank(2);
  const Indices offsets(read, "offsets", entries.data.shape[0]);
  const std::int64_t length = entries.data.shape[1];
  for (std::int64_t diagonal = 0; diagonal < offsets.size(); ++diagonal) {
    const std::int64_t offset = std::clamp(offsets[diagonal], -entries.rows, entries.columns);
    const std::int64_t end = std::min({length, entries.columns, entries.rows + offset});
    for (std::int64_t column = std::max<std::int64_t>(offset, 0); column < end; ++column) {
      entries.add(column - offset, column, diagonal * length + column);
    }
  }
  return entries.to_csr(0);
}

}  // namespace

Matrix read_scipy_sparse(const std::string& format, const ReadArray& read) {
  const Indices shape(read, "shape");
  if (shape.size() != 2) refuse("Its sparse array has {} dimensions, and a matrix has 2. Reshape it.", shape.size());
  if (std::min(shape[0], shape[1]) < 0 || std::max(shape[0], shape[1]) > std::numeric_limits<std::uint32_t>::max()) {
    refuse("It is {}x{}, but rows and columns have a limit of 2^32 - 1 each. Split the matrix.", shape[0], shape[1]);
  }
  element_count({shape[0], shape[1]});  // refuses a size past the limit
  Entries entries(shape[0], shape[1], read("data"));
  if (format == "csr" || format == "csc") return read_compressed(entries, read, format == "csr");
  if (format == "coo") return read_coordinates(entries, read);
  if (format == "bsr") return read_blocks(entries, read);
  if (format == "dia") return read_diagonals(entries, read);
  refuse("sievemm does not read SciPy's format '{}'. Save it as csr, csc, coo, bsr or dia.", excerpt(format));
}

}  // namespace sievemm::io
