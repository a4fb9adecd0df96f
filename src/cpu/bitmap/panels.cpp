#include "cpu/bitmap/panels.hpp"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include "core/allocation.hpp"
#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/transpose.hpp"
#include "cpu/elements.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/masks.hpp"
#include "sparsity/rows.hpp"

namespace sievemm::cpu_backend {
namespace {

constexpr double kGiB = 1 << 30;
constexpr double kMaxBitmapGiB = 32;
constexpr std::int64_t kWeightsPerThread = 1 << 18;

/// A sparse form can describe a matrix with far more elements than memory has bits.
void require_bitmap_fits(const Matrix& matrix) {
  const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  const double limit = std::min(kMaxBitmapGiB, memory / kGiB / 2);
  const double panel_bytes = static_cast<double>(matrix.columns()) * sizeof(ColumnMask) + sizeof(std::int64_t);
  const double needed = static_cast<double>(ceil_div(matrix.rows(), kPanelRows)) * panel_bytes / kGiB;
  if (needed > limit) {
    refuse(
        "Packing a {}x{} matrix takes a bit for each element, {:.1f} GiB, and the limit is {:.1f} GiB (half of memory, "
        "at most {} GiB). Choose the layout gather, which stores only the nonzeros.",
        matrix.rows(), matrix.columns(), needed, limit, kMaxBitmapGiB);
  }
}

/// Columns [first, first + columns) of a panel, zeros too.
template <class Word>
struct Patch {
  std::int64_t panel;
  std::int64_t first;
  std::int64_t columns;
  std::int64_t rows;
  std::int64_t pitch;
  const char* elements;  ///< at any alignment

  const char* at(std::int64_t row, std::int64_t column) const {
    return elements + (row * pitch + column) * std::int64_t{sizeof(Word)};
  }
};

/// Some columns of a panel, one after another with their zeros. The panel's masks and values are this run, compressed.
template <class Word>
struct alignas(64) Tile {
  static constexpr std::int64_t kColumns = 512 / sizeof(Word);  // 16 KiB, for the L1 cache

  std::array<Word, kColumns * kPanelRows> elements;
};

int threads_for(std::int64_t rows, std::int64_t columns) {
  return static_cast<int>(std::clamp<std::int64_t>(
      std::min(rows * columns / kWeightsPerThread, ceil_div(rows, kPanelRows)), 1, omp_get_max_threads()));
}

/// Gives patches of any form. Dense rows are used where they lie, and others are written to a buffer of the thread's.
template <class Word>
class PatchReader {
 public:
  PatchReader(const Matrix& matrix, VectorLevel level, int threads)
      : matrix_(matrix),
        dense_(std::get_if<DenseForm>(&matrix.form())),
        level_(level),
        // A sparse form finds a column by walking its row, so the patches in a row are few however long it is.
        width_(std::min(matrix.columns(), std::max<std::int64_t>(4096, round_up(matrix.columns() / kPanelRows, 64)))),
        // The odd cache line keeps a column's elements out of each other's cache sets.
        pitch_(round_up(width_, 128 / sizeof(Word)) + 64 / sizeof(Word)),
        buffers_(uninitialized(matrix.dtype(), {has_step(1) ? 0 : threads, kPanelRows * pitch_})) {}

  /// The columns of every patch but a panel's last. It cuts no group of four.
  std::int64_t width() const { return width_; }

  Patch<Word> read(std::int64_t panel, std::int64_t first) const {
    const std::int64_t top = panel * kPanelRows;
    const std::int64_t rows = std::min<std::int64_t>(kPanelRows, matrix_.rows() - top);
    const std::int64_t columns = std::min(width_, matrix_.columns() - first);
    if (has_step(1)) return {panel, first, columns, rows, dense_->values.strides[0], corner(top, first)};
    Word* buffer = buffers_.as<Word>() + omp_get_thread_num() * buffers_.shape[1];
    if (has_step(0)) {
      transpose(sizeof(Word), {corner(top, first), dense_->values.strides[1]}, columns, rows, {buffer, pitch_});
    } else {
      for (std::int64_t row = 0; row < rows; ++row)
        read_row(level_, matrix_, top + row, first, columns, buffer + row * pitch_);
    }
    return {panel, first, columns, rows, pitch_, reinterpret_cast<const char*>(buffer)};
  }

 private:
  /// Whether the matrix is dense, and its elements are neighbours along this axis.
  bool has_step(int axis) const { return dense_ != nullptr && dense_->values.strides[axis] == 1; }

  const char* corner(std::int64_t row, std::int64_t column) const {
    const TensorView& values = dense_->values;
    return values.as<char>() + (row * values.strides[0] + column * values.strides[1]) * std::int64_t{sizeof(Word)};
  }

  const Matrix& matrix_;
  const DenseForm* dense_;
  VectorLevel level_;
  std::int64_t width_;
  std::int64_t pitch_;
  Tensor buffers_;
};

/// Visits the whole matrix, unless a visit returns false, and returns whether none did. One thread takes all the
/// patches of a panel, from left to right.
template <class Word, class Visit>
bool for_each_patch(const Matrix& matrix, VectorLevel level, const Visit& visit) {
  const std::int64_t panels = ceil_div(matrix.rows(), kPanelRows);
  if (panels == 0) return true;
  const int threads = threads_for(matrix.rows(), matrix.columns());
  const PatchReader<Word> reader(matrix, level, threads);
  std::atomic<bool> going = true;
  // Long runs keep two threads from both clearing one fresh huge page.
#pragma omp parallel for num_threads(team(threads)) schedule(guided)
  for (std::int64_t panel = 0; panel < panels; ++panel) {
    for (std::int64_t first = 0; first < matrix.columns() && going; first += reader.width()) {
      if (!visit(reader.read(panel, first))) going = false;
    }
  }
  return going;
}

/// Empty if the patch breaks the pattern.
template <class Word>
std::optional<std::int64_t> count_nonzeros(const Patch<Word>& patch, const MaskCodec& codec, VectorLevel level,
                                           std::optional<Pattern> pattern) {
  constexpr std::int64_t kPiece = 4096;
  std::array<std::uint8_t, kPiece / 8> mask;
  std::int64_t count = 0;
  for (std::int64_t row = 0; row < patch.rows; ++row) {
    for (std::int64_t first = 0; first < patch.columns; first += kPiece) {
      const std::int64_t columns = std::min(kPiece, patch.columns - first);
      count += codec.mark(patch.at(row, first), columns, mask.data());
      if (pattern && count_violating_groups(level, mask.data(), columns, *pattern) > 0) return std::nullopt;
    }
  }
  return count;
}

/// Writes the patch's masks and values, and returns the count of values.
template <class Word>
std::int64_t compress_patch(const Patch<Word>& patch, const MaskCodec& codec, ColumnMask* masks, Word* values,
                            std::int64_t room) {
  Tile<Word> tile;
  if (patch.rows < kPanelRows) tile.elements.fill(0);
  std::int64_t count = 0;
  for (std::int64_t first = 0; first < patch.columns; first += tile.kColumns) {
    const std::int64_t columns = std::min(tile.kColumns, patch.columns - first);
    transpose(sizeof(Word), {patch.at(0, first), patch.pitch}, patch.rows, columns, {tile.elements.data(), kPanelRows});
    codec.mark(tile.elements.data(), columns * kPanelRows, masks + first);
    count += codec.compress(tile.elements.data(), columns * kPanelRows, masks + first, values + count, room - count);
  }
  return count;
}

/// Reads the matrix twice, so that the values get memory of just their size.
template <class Word>
std::optional<Panels> pack_words(const Matrix& matrix, std::optional<Pattern> pattern) {
  const VectorLevel level = chosen_vector_level();
  const MaskCodec codec(matrix.dtype(), level);
  const std::int64_t count = ceil_div(matrix.rows(), kPanelRows);
  std::vector<std::int64_t> starts(count + 1);
  const bool fits = for_each_patch<Word>(matrix, level, [&](const Patch<Word>& patch) {
    const std::optional<std::int64_t> nonzeros = count_nonzeros(patch, codec, level, pattern);
    starts[patch.panel + 1] += nonzeros.value_or(0);
    return nonzeros.has_value();
  });
  if (!fits) return std::nullopt;
  std::partial_sum(starts.begin(), starts.end(), starts.begin());

  constexpr std::int64_t kPadding = kValuePadding / sizeof(Word);
  Panels w = {.rows = matrix.rows(),
              .columns = matrix.columns(),
              .masks = uninitialized(DType::u32, {count, matrix.columns()}),
              .values = uninitialized(matrix.dtype(), {starts.back() + kPadding}),
              .starts = starts};
  std::fill_n(w.values.as<Word>() + starts.back(), kPadding, 0);
  for_each_patch<Word>(matrix, level, [&](const Patch<Word>& patch) {
    std::int64_t& next = starts[patch.panel];
    next += compress_patch(patch, codec, w.masks.as<ColumnMask>() + patch.panel * w.columns + patch.first,
                           w.values.as<Word>() + next, w.starts[patch.panel + 1] - next);
    return true;
  });
  return w;
}

std::optional<Panels> pack(const Matrix& matrix, std::optional<Pattern> pattern) {
  if (matrix.device().is_cuda()) {
    refuse("The matrix is on {}, and the CPU packs only host memory. Use copy_to() first.", name(matrix.device()));
  }
  require_bitmap_fits(matrix);
  return with_element_type(matrix.dtype(), [&]<class Element>(Element) {
    return pack_words<typename Elements<8 * sizeof(Element)>::Word>(matrix, pattern);
  });
}

template <class Word>
void expand_panel(const Panels& w, std::int64_t panel, const MaskCodec& codec, Word* dense) {
  const std::int64_t top = panel * kPanelRows;
  const std::int64_t rows = std::min<std::int64_t>(kPanelRows, w.rows - top);
  const ColumnMask* masks = w.begin(panel).masks;
  Tile<Word> tile;
  for (std::int64_t first = 0, next = w.starts[panel]; first < w.columns; first += tile.kColumns) {
    const std::int64_t columns = std::min(tile.kColumns, w.columns - first);
    next += codec.expand(w.values.as<Word>() + next, w.values.shape[0] - next, masks + first, columns * kPanelRows,
                         tile.elements.data());
    transpose(sizeof(Word), {tile.elements.data(), kPanelRows}, columns, rows,
              {dense + top * w.columns + first, w.columns});
  }
}

}  // namespace

std::int64_t panel_bytes(DType dtype, std::int64_t rows, std::int64_t columns, std::int64_t nonzeros) {
  const std::int64_t panels = ceil_div(rows, kPanelRows);
  return byte_size(DType::u32, panels * columns) + byte_size(dtype, nonzeros) + kValuePadding +
         byte_size(DType::s64, panels + 1);
}

Panels pack_panels(const Matrix& matrix) { return *pack(matrix, std::nullopt); }

std::optional<Panels> pack_panels(const Matrix& matrix, Pattern pattern) { return pack(matrix, pattern); }

void expand_panels(const Panels& w, void* dense) {
  const MaskCodec codec(w.dtype(), chosen_vector_level());
  with_element_type(w.dtype(), [&]<class Element>(Element) {
    using Word = typename Elements<8 * sizeof(Element)>::Word;
#pragma omp parallel for num_threads(team(threads_for(w.rows, w.columns))) schedule(guided)
    for (std::int64_t panel = 0; panel < w.count(); ++panel) expand_panel(w, panel, codec, static_cast<Word*>(dense));
  });
}

}  // namespace sievemm::cpu_backend
