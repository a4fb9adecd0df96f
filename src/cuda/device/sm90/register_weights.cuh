#pragma once

#include "cuda/device/accumulators.cuh"
#include "cuda/device/pipeline/x_stages.cuh"

namespace sievemm::kernels {

/// The Weights of roles.cuh for a W that threads turn into the register operand of wgmma: a bitmap, quantised codes, or
/// both. Ring brings W into shared memory. It has the producer's functions of roles.cuh, and:
///
///   kBatch                      fragments that are multiplied while the next are made
///   wait_for(warpgroup)         the warpgroup's part of the next k-tile: an `address` and `bytes` for each 64 rows
///   release(warpgroup)          it has read that
///
/// A Reader makes one thread's fragments of 64 rows, in turn, in unrolled loops:
///
///   Reader(w, row)                        for the thread's two rows from this one on
///   open(address, bytes, thread, left)    starts on tiles, whose first column is `left`
///   load(fragment)                        the part that reads them
///   expand(fragment, loaded)              the rest, which gives the four registers
///   metadata(fragment)                    in 2:4, for each fragment in turn. A batch must load its own: ptxas lets a
///                                         loop overwrite that register while the multiply before still reads it
///   add_strays(acc, x)                    if it has this, for the weights of a k-tile that are in no fragment. The
///                                         stage of X spans the k-tile, and no wgmma is running
///   finish(chunks, count)                 scales the rows' accumulators
template <Config kConfig, class Ring, class Reader>
class RegisterWeights : public Ring {
  static constexpr bool kPromotes = kConfig.operands.promotes;
  static constexpr bool kHasStrays = requires { &Reader::add_strays; };
  /// A batch's loads then hide behind the multiplies of the one before. A bitmap has too many for that to pay.
  static constexpr bool kLoadsAhead = !kConfig.operands.is_expanded() && kConfig.tokens <= 32;
  static constexpr int kTiles = kConfig.warpgroup_tiles;
  static constexpr int kTileChunks = AccumulatorsOf<kConfig, kConfig.tokens>::kChunks;
  static constexpr int kBatch = Ring::kBatch;
  static constexpr int kFragments = kConfig.fragments();
  static constexpr int kBatches = kTiles * kFragments / kBatch;  // in a k-tile
  static constexpr int kStageFragments = kConfig.stage_fragments();
  static constexpr int kFragmentBytes = kConfig.operands.fragment_columns() * bytes_of(kConfig.operands.x);
  // Batches alternate between two sets of registers.
  static_assert(kBatches % 2 == 0 && kStageFragments % kBatch == 0);

 public:
  __device__ RegisterWeights(const TiledMatrix* w, u32 memory, u32 control) : Ring(w, memory, control), w_(w) {}

  __device__ void multiply(BlockAccumulators<kConfig>& acc, Stretch stretch, XStages<kConfig>& x, u32 warpgroup) {
    multiply_with<Reader>(acc, stretch, x, warpgroup);
  }

 protected:
  __device__ const TiledMatrix& matrix(Stretch stretch) const { return w_[stretch.matrix]; }

  template <class AnyReader>
  __device__ void multiply_with(BlockAccumulators<kConfig>& acc, Stretch stretch, XStages<kConfig>& x, u32 warpgroup) {
    AnyReader readers[kTiles];
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile)
      readers[tile] = {matrix(stretch), stretch.top + tile * kWarpgroupRows + own_row()};
    BlockAccumulators<kConfig> recent;  // of the running batch, if accumulators are promoted
    recent.clear();
    recent.pin();
#pragma unroll 1
    for (u32 k_tile = 0; k_tile < stretch.k_tiles; ++k_tile) {
      const u32 share = (stretch.first_k_tile + k_tile) * kConfig.column_groups + column_group(warpgroup);
      const auto entry = this->wait_for(warpgroup);
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        readers[tile].open(entry.address + tile * entry.bytes, entry.bytes, threadIdx.x % kWarpgroupThreads,
                           share * (kConfig.columns / kConfig.column_groups));
      }
      multiply_k_tile(acc, recent, x, readers, warpgroup, stretch.tokens, k_tile > 0);
    }
    ptx::wait_for_multiplies<0>();
    x.release_previous();
    if constexpr (kPromotes) promote(acc, recent);
    acc.pin();
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) readers[tile].finish(&acc.chunks[tile * kTileChunks], kTileChunks);
  }

 private:
  __device__ static u32 column_group(u32 warpgroup) { return warpgroup / kConfig.row_groups(); }

  /// The main loop: makes one batch of fragments while the tensor cores multiply the batch before it.
  __device__ void multiply_k_tile(BlockAccumulators<kConfig>& acc, BlockAccumulators<kConfig>& recent,
                                  XStages<kConfig>& x, auto& readers, u32 warpgroup, u32 tokens, bool follows_one) {
    uint4 loaded[kBatch];
#pragma unroll
    for (int batch = 0; batch < kBatches; ++batch) {
      const int tile = batch % kTiles;
      const int first = batch / kTiles * kBatch;
      uint4 fragments[kBatch];
      u32 metadata[kBatch] = {};
      make_fragments(readers, batch, loaded, fragments, metadata);

      const int in_stage = first % kStageFragments;
      const bool starts_stage = in_stage == 0 && tile == 0;
      if (starts_stage) x.wait_until_filled();
      const u64 stage = x.descriptor(column_group(warpgroup));
      if constexpr (kPromotes) promote(acc, recent);
      if (batch == 0) add_strays(acc, x, readers[0], warpgroup, follows_one);
      uint4* sums = &(kPromotes ? recent : acc).chunks[tile * kTileChunks];
      multiply_in_width<kConfig>(tokens, [&]<int kWidth> {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          start<kWidth>(sums, fragments[i], metadata[i], first + i, x.along(stage, (in_stage + i) * kFragmentBytes),
                        !kPromotes || i > 0);
        }
      });
      // No sooner: only the multiplies show that every load has returned.
      if (batch + 1 == kBatches) this->release(warpgroup);
      if constexpr (!kPromotes) ptx::wait_for_multiplies<1>();
      if (!kHasStrays && starts_stage && (first > 0 || follows_one)) x.release_previous();
      if ((batch + 1) % (kTiles * kStageFragments / kBatch) == 0) x.advance();
    }
  }

  /// The last k-tile's multiplies have ended while this one's first fragments were made.
  __device__ static void add_strays(BlockAccumulators<kConfig>& acc, const XStages<kConfig>& x, auto& reader,
                                    u32 warpgroup, bool follows_one) {
    if constexpr (kHasStrays) {
      ptx::wait_for_multiplies<0>();
      if (follows_one) x.release_previous();
      acc.pin();
      reader.add_strays(acc, x.atoms(column_group(warpgroup)));
      acc.pin();
    }
  }

  /// All of a batch's loads come first, so that they overlap.
  __device__ static void load_batch(auto& readers, int batch, uint4 (&loaded)[kBatch]) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) loaded[i] = readers[batch % kTiles].load(batch / kTiles * kBatch + i);
  }

  __device__ static void make_fragments(auto& readers, int batch, uint4 (&loaded)[kBatch], uint4 (&fragments)[kBatch],
                                        u32 (&metadata)[kBatch]) {
    auto& reader = readers[batch % kTiles];
    const int first = batch / kTiles * kBatch;
    if (batch == 0 || !kLoadsAhead) load_batch(readers, batch, loaded);
    if constexpr (kConfig.operands.is_sparse()) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) metadata[i] = reader.metadata(first + i);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      fragments[i] = reader.expand(first + i, loaded[i]);
      ptx::pin(fragments[i]);
    }
    if (kLoadsAhead && batch + 1 < kBatches) load_batch(readers, batch + 1, loaded);
  }

  /// Two fragments share a word of metadata. Half of the threads hold each one's.
  template <int kWidth>
  __device__ static void start(uint4* acc, uint4 w, u32 metadata, int fragment, u64 x, bool adds) {
    using Wgmma = ptx::Wgmma<kConfig.operands.w, kConfig.operands.x, kWidth>;
    if (fragment % 2 == 0) return Wgmma::template multiply<0>(acc, w, x, adds, metadata);
    Wgmma::template multiply<1>(acc, w, x, adds, metadata);
  }

  __device__ static void promote(BlockAccumulators<kConfig>& acc, BlockAccumulators<kConfig>& recent) {
    ptx::wait_for_multiplies<0>();
    recent.pin();
#pragma unroll
    for (int i = 0; i < BlockAccumulators<kConfig>::kChunks; ++i) acc.add(i, recent.chunks[i]);
    acc.pin();
  }

  const TiledMatrix* w_;
};

}  // namespace sievemm::kernels
