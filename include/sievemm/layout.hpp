// The kernels read this header too, so it includes no other.
#pragma once

namespace sievemm {

/// How a Weight is arranged in memory for its kernels.
enum class Layout : unsigned char {
  /// The fastest for the matrix, its type, the device and WeightOptions::tokens: see layouts.hpp. It is never in place.
  automatic,
  bitmap,       ///< a bit for each weight, then the nonzeros: any pattern
  two_of_four,  ///< two weights of each four and their metadata, for the sparse tensor cores; one of each two for tf32
  dense,        ///< every weight, zeros too. A GPU may use the matrix in place: see Weight::in_place()
  gather,       ///< each nonzero with its column, for very sparse weights and few tokens
  split,   ///< two_of_four, and a second such tile for each that violates the pattern: any matrix, best if nearly 2:4
  hybrid,  ///< a bitmap of the 2:4 half, and a list of the other nonzeros: any 16-bit matrix, best from 80% zeros up
};

}  // namespace sievemm
