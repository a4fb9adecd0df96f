// A layout's codes, a format's Converter and a ScaleReader, as the Reader of device/sm90/register_weights.cuh. The sm80
// kernel takes its fragments from the same.
#pragma once

#include "cuda/layouts/bitmap/reader.cuh"
#include "cuda/layouts/quantized/scales.cuh"

namespace sievemm::kernels::quantized {

/// A thread's codes in dense or 2:4 tiles that follow each other along k.
template <Format kFormat>
class PlainCodes {
  static constexpr int kTileVectors = kFormat.pairs() / word_pairs(kFormat.how) / kVectorWords;

 public:
  PlainCodes() = default;
  __device__ PlainCodes(u32 tiles, u32 /*bytes*/, u32 thread)
      : codes_(tiles + word_offset(static_cast<int>(thread), 0)),
        metadata_(tiles + kFormat.metadata_start() + thread * 4) {}

  __device__ uint4 load(int vector) const {
    return ptx::load_shared_uint4(codes_ + vector / kTileVectors * kFormat.fixed_bytes() +
                                  word_offset(0, vector % kTileVectors * kVectorWords));
  }

  /// Of the 64 columns from this one on.
  __device__ u32 metadata(int column) const {
    return ptx::load_shared_u32(metadata_ + column / kTileColumns * kFormat.fixed_bytes() +
                                metadata_offset(0, column % kTileColumns));
  }

 private:
  u32 codes_;
  u32 metadata_;
};

/// The bitmap's four cells are a vector. The scales come before them.
template <u32 kScaleBytes, u32 kZero>
class BitmapCodes : private bitmap::TileReader<1> {
 public:
  using TileReader::renumber;

  BitmapCodes() = default;
  __device__ BitmapCodes(u32 tile, u32 bytes, u32 thread)
      : TileReader({}, tile + kScaleBytes, bytes - kScaleBytes, thread) {}

  __device__ uint4 load(int vector) { return TileReader::load(vector, kZero * 0x01010101); }
};

template <Format kFormat>
__device__ auto codes_of() {
  if constexpr (kFormat.is_bitmap()) {
    return BitmapCodes<kFormat.fixed_bytes(), flipped_bits(kFormat.how)>();
  } else {
    return PlainCodes<kFormat>();
  }
}

template <Operands kOperands, bool kFuses = false>
class Reader {
  static constexpr Quantization kHow = kOperands.quantization;
  static constexpr Format kFormat{kOperands.layout, kHow};
  static constexpr Type kX = kOperands.x;
  static constexpr int kWordPairs = word_pairs(kHow);
  static constexpr int kVectorFragments = kVectorWords * kWordPairs / kFragmentPairs;

 public:
  Reader() = default;
  __device__ Reader(const TiledMatrix& w, u32 row) : scales_(w, row) {}

  __device__ void open(u32 tiles, u32 bytes, u32 thread, u32 left) {
    codes_ = {tiles, bytes, thread};
    scales_.open(tiles, thread, left);
  }

  /// For a bitmap's tile that is read in several turns: numbers the fragments from 0 again after so many columns.
  /// `part` is the one that follows.
  template <int kColumns>
  __device__ void renumber(u32 tile, u32 part, u32 thread, u32 left) {
    codes_.template renumber<kColumns / 8>();
    scales_.open(tile + part * kHow.scale_bytes(), thread, left);
  }

  __device__ uint4 load(int fragment) {
    if (fragment % kVectorFragments == 0) vector_ = codes_.load(fragment / kVectorFragments);
    return vector_;
  }

  __device__ uint4 expand(int fragment, uint4 vector) {
    const u32 words[kVectorWords] = {vector.x, vector.y, vector.z, vector.w};
    u32 pairs[kFragmentPairs];
#pragma unroll
    for (int i = 0; i < kFragmentPairs; ++i) {
      const int pair = fragment * kFragmentPairs + i;
      const u32 word = words[pair / kWordPairs % kVectorWords];
      if constexpr (kFuses) {
        if (scales_.starts_group(pair)) fused_ = FusedConverter<kX>(scales_.of_both_rows(pair).scales);
        pairs[i] = fused_.pair(word, pair % kWordPairs);
      } else {
        pairs[i] = convert(word, pair % kWordPairs, scales_.of_pair(pair));
      }
    }
    return {pairs[0], pairs[1], pairs[2], pairs[3]};
  }

  __device__ u32 metadata(int fragment) {
    if (fragment % 2 == 0) metadata_ = codes_.metadata(fragment * kOperands.fragment_columns());
    return metadata_;
  }

  __device__ void finish(uint4* chunks, int count) const {
    const auto times = [](u32 sum, float factor) { return __float_as_uint(__uint_as_float(sum) * factor); };
    const auto [first, second] = scales_.factors();
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const uint4 acc = chunks[i];
      chunks[i] = {times(acc.x, first), times(acc.y, first), times(acc.z, second), times(acc.w, second)};
    }
  }

 private:
  __device__ static u32 convert(u32 word, int slot, GroupScales scaling) {
    if (kFormat.is_bitmap() && kHow.has_zero_points) word ^= scaling.zero_point_bytes << 8 * slot;
    const u32 codes =
        Converter<kHow.code, kX>::pair(word, slot, ZeroPoints<kX, kHow.has_zero_points>{scaling.zero_points});
    return ScaleReader<kOperands>::kScalesCodes ? ptx::Pairs<kX>::multiply(codes, scaling.scales) : codes;
  }

  decltype(codes_of<kFormat>()) codes_;
  ScaleReader<kOperands> scales_;
  FusedConverter<kX> fused_;
  uint4 vector_;
  u32 metadata_;
};

}  // namespace sievemm::kernels::quantized
