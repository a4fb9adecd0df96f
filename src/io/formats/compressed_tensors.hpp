#pragma once

#include "io/contents.hpp"

namespace sievemm::io {

/// compressed-tensors' formats sparse-bitmask and sparse-24-bitmask store P.weight as P.shape, P.bitmask, P.compressed
/// and perhaps P.row_offsets; its early versions as P.weight.shape and so on. The parts become one tensor again, which
/// is checked when it is read. A matrix is not expanded. In a packed file, such parts are left over only by damage.
void join_compressed_weights(Contents& contents, bool in_packed_file);

}  // namespace sievemm::io
