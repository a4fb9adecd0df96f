#include <algorithm>
#include <limits>
#include <string>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "io/contents.hpp"
#include "io/formats/mtx.hpp"
#include "sievemm/forms.hpp"

namespace sievemm::io {
namespace {

/// Writes the file a piece at a time.
class Text {
 public:
  explicit Text(OutputFile& file) : file_(file) {}

  void append(std::string_view text) {
    constexpr std::size_t kPieceBytes = 1 << 20;
    piece_ += text;
    if (piece_.size() >= kPieceBytes) flush();
  }

  void flush() {
    file_.write_at(written_, piece_);
    written_ += std::ssize(piece_);
    piece_.clear();
  }

 private:
  OutputFile& file_;
  std::string piece_;
  std::int64_t written_ = 0;
};

std::string_view field_of(DType dtype) {
  if (element_format(dtype).is_float()) return "real";
  return dtype == DType::u64 ? "unsigned-integer" : "integer";
}

/// A float gets the fewest digits that read back as the same f64.
std::string spelled(const TensorView& values, std::int64_t index) {
  const ElementFormat& format = element_format(values.dtype);
  const std::uint64_t bits = load_bits(values.data, format.bits, index);
  if (format.is_float()) return fmt::format("{}\n", decode(values.dtype, bits));
  if (format.encoding == Encoding::unsigned_integer) return fmt::format("{}\n", bits);
  return fmt::format("{}\n", static_cast<std::int64_t>((bits ^ format.sign_bit()) - format.sign_bit()));
}

void write_array(const TensorView& dense, Text& text) {
  const std::int64_t rows = dense.shape[0];
  const std::int64_t count = dense.size();
  require_backed_rows(dense.shape);
  text.append(
      fmt::format("%%MatrixMarket matrix array {} general\n{} {}\n", field_of(dense.dtype), rows, dense.shape[1]));
  for (std::int64_t i = 0; i < count; ++i) text.append(spelled(dense, i % rows * dense.shape[1] + i / rows));
}

void write_coordinates(const Matrix& matrix, Text& text) {
  const auto& csr = std::get<CsrForm>(matrix.form());
  const std::int64_t entries = csr.values.size();
  require_backed_rows(matrix.rows(), entries);
  text.append(fmt::format("%%MatrixMarket matrix coordinate {} general\n{} {} {}\n", field_of(matrix.dtype()),
                          matrix.rows(), matrix.columns(), entries));
  for (std::int64_t row = 0, entry = 0; row < matrix.rows(); ++row) {
    const std::int64_t end = row + 1 < matrix.rows() ? csr.row_offsets.as<std::int64_t>()[row + 1] : entries;
    for (; entry < end; ++entry) {
      const std::int64_t column = csr.columns.as<std::uint32_t>()[entry];
      text.append(fmt::format("{} {} {}", row + 1, column + 1, spelled(csr.values, entry)));
    }
  }
}

}  // namespace

void require_fits_mtx(DType dtype, const Shape& shape) {
  if (shape.size() != 2) {
    refuse("A Matrix Market file holds 2 dimensions, and this tensor ({}) has {}. Write .npy or .safetensors.",
           to_string(shape), shape.size());
  }
  if (std::ranges::max(shape) > std::numeric_limits<std::uint32_t>::max()) {
    refuse("{} is past the limit of 2^32 - 1 rows and columns for Matrix Market. Write a .safetensors file.",
           to_string(shape));
  }
  if (element_format(dtype).encoding == Encoding::opaque) {
    refuse("{} elements are only copied, and can't be written as text. Write a .safetensors file.", name(dtype));
  }
}

void write_mtx(const Matrix& matrix, OutputFile& file) {
  Text text(file);
  if (form_kind(matrix) == FormKind::dense) {
    write_array(to_dense(matrix), text);
  } else {
    write_coordinates(to_form(matrix, FormKind::csr), text);
  }
  text.flush();
}

}  // namespace sievemm::io
