#include "sparsity/survey.hpp"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "core/arithmetic.hpp"
#include "core/parallel.hpp"
#include "sparsity/nonzeros.hpp"
#include "sparsity/quantized/parts.hpp"
#include "sparsity/rule.hpp"

namespace sievemm {
namespace {

#pragma omp declare reduction(+ : Survey : omp_out += omp_in)

/// The survey of one row of tiles.
class CrowdedTiles {
 public:
  /// The first `columns` get a bit each, which is quick. For CSR that could take far more memory than the matrix does,
  /// so tiles beyond those are listed.
  CrowdedTiles(std::int64_t columns, int tile_columns)
      : groups_(ceil_div(columns, RowMask::kWordBits)), tile_columns_(tile_columns) {}

  template <int kGroup>
  void add(const RowMask& mask) {
    found_.nonzeros += mask.nonzeros;
    const std::int64_t first = mask.first / RowMask::kWordBits;
    const std::int64_t words = ceil_div(mask.columns, RowMask::kWordBits);
    if (first + words > std::ssize(groups_)) {
      return mask.for_each_word([&](auto left, auto word) { list(left, strays_in<kGroup>(word)); });
    }
    for (std::int64_t i = 0; i < words; ++i) groups_[first + i] |= strays_in<kGroup>(mask.words[i]);
  }

  Survey count() && {
    for (std::int64_t i = 0; i < std::ssize(groups_); ++i) list(i * RowMask::kWordBits, groups_[i]);
    std::ranges::sort(tiles_);
    found_.violating_tiles = std::ranges::unique(tiles_).begin() - tiles_.begin();
    return found_;
  }

 private:
  template <int kGroup>
  std::uint64_t strays_in(std::uint64_t nonzeros) {
    const std::uint64_t strays = pruning::strays_among<kGroup>(nonzeros);
    if (strays != 0) found_.strays += std::popcount(strays);
    return strays;
  }

  void list(std::int64_t first, std::uint64_t groups) {
    constexpr int kHalfWord = 32;  // no tile is narrower
    if (groups << kHalfWord != 0) tiles_.push_back(first / tile_columns_);
    if (groups >> kHalfWord != 0) tiles_.push_back((first + kHalfWord) / tile_columns_);
  }

  std::vector<std::uint64_t> groups_;
  std::vector<std::int64_t> tiles_;
  int tile_columns_;
  Survey found_;
};

template <class Source>
Survey survey_rows(const Source& source, const Matrix& matrix, Pattern pattern, int tile_columns) {
  const std::int64_t rows = matrix.columns() > 0 ? matrix.rows() : 0;
  const std::int64_t marked_columns = std::holds_alternative<CsrForm>(matrix.form()) ? 0 : matrix.columns();
  Survey total;
  FirstFailure failure;
#pragma omp parallel for schedule(dynamic) reduction(+ : total) num_threads(team_if(source.is_large()))
  for (std::int64_t top = 0; top < rows; top += kSurveyTileRows) {
    failure.attempt([&] {
      CrowdedTiles tiles(marked_columns, tile_columns);
      for (std::int64_t row = top; row < std::min(top + kSurveyTileRows, rows); ++row) {
        source.masks_in_row(row, [&](const RowMask& mask) {
          pattern == Pattern::two_of_four ? tiles.add<4>(mask) : tiles.add<2>(mask);
        });
      }
      total += std::move(tiles).count();
    });
  }
  failure.rethrow();
  return total;
}

/// Each thread marks the nonzeros of 64 rows at a time.
Survey survey_codes(const Matrix& quantized, Pattern pattern, int tile_columns) {
  const std::int64_t rows = quantized.columns() > 0 ? quantized.rows() : 0;
  Survey total;
  FirstFailure failure;
#pragma omp parallel for schedule(dynamic) reduction(+ : total) num_threads(team_if(rows > kSurveyTileRows))
  for (std::int64_t top = 0; top < rows; top += kSurveyTileRows) {
    failure.attempt([&] {
      const Tensor marks =
          zeros(DType::s8, {std::min<std::int64_t>(kSurveyTileRows, quantized.rows() - top), quantized.columns()});
      for (std::int64_t row = 0; row < marks.shape[0]; ++row) {
        QuantizedParts(quantized).mark_nonzeros(top + row, marks.as<char>() + row * quantized.columns());
      }
      total += survey_on_host(marks, pattern, tile_columns);
    });
  }
  failure.rethrow();
  return total;
}

Survey survey_at_once(const Matrix& matrix, Pattern pattern, int tile_columns) {
  return with_nonzeros(matrix, [&](const auto& source) { return survey_rows(source, matrix, pattern, tile_columns); });
}

}  // namespace

Survey survey_on_host(const Matrix& matrix, Pattern pattern, int tile_columns) {
  if (is_quantized(matrix)) return survey_codes(matrix, pattern, tile_columns);
  const auto* dense = std::get_if<DenseForm>(&matrix.form());
  if (dense == nullptr || dense->values.size() == 0 || dense->values.contiguous() || bit_width(matrix.dtype()) < 8) {
    return survey_at_once(matrix, pattern, tile_columns);
  }
  // A strided matrix is copied to be read, so it goes by blocks.
  constexpr std::int64_t kBlockElements = 1 << 22;
  const std::int64_t step = round_up(ceil_div(kBlockElements, matrix.columns()), kSurveyTileRows);
  TensorView block = dense->values;
  Survey total;
  for (std::int64_t row = 0; row < matrix.rows(); row += step) {
    block.data = dense->values.as<char>() + row * block.strides[0] * (bit_width(block.dtype) / 8);
    block.shape[0] = std::min(step, matrix.rows() - row);
    total += survey_at_once(block, pattern, tile_columns);
  }
  return total;
}

}  // namespace sievemm
