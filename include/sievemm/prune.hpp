#pragma once

#include <cstdint>
#include <string_view>

#include "sievemm/matrix.hpp"
#include "sievemm/pattern.hpp"

namespace sievemm {

/// The weights that compete with each other.
enum class PruneScope : std::uint8_t { matrix, row };

/// "matrix" or "row".
PruneScope parse_prune_scope(std::string_view text);

struct PruneOptions {
  double sparsity = 0;  ///< from 0 to 1
  PruneScope per = PruneScope::matrix;
};

/// floor(sparsity * count), where `sparsity` stands for the fraction that was rounded to it: 0.29 of 100 is 29, and
/// 1.0 / 3 of 3 is 1.
std::int64_t pruned_count(double sparsity, std::int64_t count);

/// A dense copy of a host matrix with pruned_count() weights of each scope set to +0. It keeps the largest magnitudes,
/// NaN before all, and the lower index on a tie. Zeros that are there already count as pruned. The result does not
/// depend on the number of threads.
Tensor prune(const Matrix& matrix, const PruneOptions& options);

enum class PruneMethod : std::uint8_t {
  /// Keeps the larger half of each group: NaN before all, and the lower index on a tie.
  strip,
  /// Keeps half of each row and each column of a 4x4 tile (2x2 for 1:2), so that the transpose has the pattern too.
  /// It takes the most NaNs, then the most Infs, then the largest exact sum of magnitudes. Of two equal choices, it
  /// takes the one that has the first element, in row order, at which they differ.
  tile,
};

/// "strip" or "tile".
PruneMethod parse_prune_method(std::string_view text);

/// A dense copy that has the pattern, on the matrix's device. The weights that are kept keep their bits, and the others
/// are +0. Groups and tiles that cross an edge count as padded with zeros. A GPU gives the same bits as the host. It
/// starts after the work queued on `stream`, and the copy is complete on return.
Tensor prune(const Matrix& matrix, Pattern pattern, PruneMethod method = PruneMethod::strip, Stream stream = nullptr);

/// The same, into a contiguous `result` with the matrix's type, shape and device. It may be the matrix itself, but must
/// not overlap it otherwise. On a GPU this only queues the work on `stream`, so keep both alive until that is done.
void prune_into(const Matrix& matrix, const MutableTensorView& result, Pattern pattern,
                PruneMethod method = PruneMethod::strip, Stream stream = nullptr);

}  // namespace sievemm
