#pragma once

#include "cuda/device/sm80/units.cuh"

namespace sievemm::kernels {

/// A block's share of W.
struct WeightShare {
  const TiledMatrix& w;
  u32 rows;  ///< of all W
  u32 top;
  Segment k_tiles;
  u32 memory;      ///< the shared memory that follows the stages of X
  u64 origin = 0;  ///< as ProductArguments::w_origin
};

/// How a layout's W reaches the sm80 kernel's registers. Each layout's sm80.cuh has its own:
///
///   Sm80Weights(share)
///   request(stage, k_tile)       starts the copies of a later k-tile into a stage
///   begin(k_tile)                comes when a k-tile's have landed
///   load(stage, strip, round)    one Strip, for one round of instructions
///
/// Quantised weights also have finish(acc), which scales the accumulators. Hybrid ones have add_strays(acc, x), for
/// the weights of a k-tile that are in no Strip.
///
/// A layout that is the sum of two 2:4 terms also has request_second(stage, k_tile), and the type SecondKTiles, whose
/// next() gives the k-tiles in which the second term has anything.
template <Config kConfig, Layout kLayout = kConfig.operands.layout, bool kIsQuantized = kConfig.operands.is_quantized()>
class Sm80Weights;

}  // namespace sievemm::kernels
