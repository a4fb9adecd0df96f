// From a thread's finished accumulators to the bits of Y, by the arithmetic of core/epilogue.hpp. Every term and type
// is a run-time choice, so one kernel serves them all.
#pragma once

#include "cuda/device/accumulators.cuh"
#include "cuda/device/epilogue/elements.cuh"
#include "cuda/device/warp.cuh"

namespace sievemm::kernels {

/// A term of both rows. A row past the end gets the last one's, and is never stored.
template <class Term>
__device__ float2 of_rows(const Output& output, u32 row, Term term) {
  return {term(min(row, output.rows - 1)), term(min(row + 1, output.rows - 1))};
}

/// The first terms: the scales and the bias. They are few instructions, so they apply to any number of accumulators at
/// once.
class Scaling {
 public:
  __device__ Scaling(OutputPart part, u32 row)
      : output_(part.output),
        scale_(of_rows(output_, row, [&](u32 own) { return output_.terms.row_scale(own, part.matrix); })) {
    if (output_.bias.data == nullptr) return;
    float2 bias[1];
    Patch<1>({output_, 0, part.matrix + 1}, row, part.matrix).load(output_.bias, bias);
    bias_ = bias[0];
  }

  /// In place. The results are f32, unless Y takes integer accumulators as they are.
  template <class TileAccumulators>
  __device__ void apply(uint4* chunks, u32 first_token) const {
    if (TileAccumulators::kAreIntegers && output_.stores_accumulators) return;
    const epilogue::Vector& x_scale = output_.terms.x_scale;
    if (x_scale.values == nullptr) {
      return apply<TileAccumulators>(chunks, {scale_.x * x_scale.number, scale_.y * x_scale.number},
                                     [](int) { return 1.0F; });
    }
    // Each lane fetches a few of the tokens' scales, all in one round trip.
    float fetched[(TileAccumulators::kChunks + 3) / 4];
#pragma unroll
    for (int i = 0; i < (TileAccumulators::kChunks + 3) / 4; ++i) {
      fetched[i] = x_scale.at(min(first_token + i * kWarpThreads + lane_index(), output_.tokens - 1));
    }
    apply<TileAccumulators>(chunks, scale_, [&](int token) {
      return from_lane(token % kWarpThreads + threadIdx.x % 4 * 2, fetched[token / kWarpThreads]);
    });
  }

 private:
  /// `token_scale` takes a token's distance from the thread's first.
  template <class TileAccumulators, class TokenScale>
  __device__ void apply(uint4* chunks, float2 row_scale, TokenScale token_scale) const {
    const auto result = [](u32 sum, float of_token, float of_row, float bias) {
      return __float_as_uint(epilogue::scale_and_shift(TileAccumulators::value_of(sum), of_token, of_row, bias));
    };
#pragma unroll
    for (int i = 0; i < TileAccumulators::kChunks; ++i) {
      const float2 tokens{token_scale(8 * i), token_scale(8 * i + 1)};
      const uint4 acc = chunks[i];
      chunks[i] = {result(acc.x, tokens.x, row_scale.x, bias_.x), result(acc.y, tokens.y, row_scale.x, bias_.x),
                   result(acc.z, tokens.x, row_scale.y, bias_.y), result(acc.w, tokens.y, row_scale.y, bias_.y)};
    }
  }

  const Output& output_;
  float2 scale_;
  float2 bias_ = {0, 0};
};

/// A piece of what Scaling left, on its way through the later terms and the rounding. With all its choices this is much
/// code, so it is meant for a loop over pieces.
template <int kChunks>
class Results {
 public:
  static constexpr int kPairs = 2 * kChunks;

  __device__ explicit Results(const uint4* chunks) {
#pragma unroll
    for (int i = 0; i < kChunks; ++i) {
      values_[2 * i] = {__uint_as_float(chunks[i].x), __uint_as_float(chunks[i].z)};
      values_[2 * i + 1] = {__uint_as_float(chunks[i].y), __uint_as_float(chunks[i].w)};
    }
  }

  __device__ void finish(const Output& output, const Patch<kPairs>& patch, uint2 (&bits)[kPairs]) {
    if (output.has_later_terms) apply_later_terms(output, patch);
    with_type(output.stores_accumulators ? Type::f32 : output.y.type, [&]<Type kType> { narrow<kType>(bits); });
  }

  template <Type kType>
  __device__ void narrow(uint2 (&bits)[kPairs]) const {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) bits[i] = ptx::narrow<kType>(values_[i]);
  }

 private:
  template <class Function>
  __device__ void transform(Function function) {
#pragma unroll
    for (float2& pair : values_) pair = {function(pair.x), function(pair.y)};
  }

  __device__ void apply_later_terms(const Output& output, const Patch<kPairs>& patch) {
    const epilogue::Terms& terms = output.terms;
    if (output.c.data != nullptr) {
      const float2 beta = of_rows(output, patch.row(), [&](u32 row) { return terms.beta.at(row, patch.matrix()); });
      float2 c[kPairs];
      patch.load(output.c, c);
#pragma unroll
      for (int i = 0; i < kPairs; ++i) {
        values_[i] = {epilogue::add_c(values_[i].x, beta.x, c[i].x), epilogue::add_c(values_[i].y, beta.y, c[i].y)};
      }
    }
    const float out_scale = terms.out_scale.at(0);
    epilogue::with_activation(terms.activation, [&](auto activation) {
#pragma unroll
      for (float2& pair : values_) pair = {activation(pair.x), terms.gated ? pair.y : activation(pair.y)};
    });
    if (terms.activation == epilogue::Curve::clamped_swiglu) {
#pragma unroll
      for (float2& pair : values_) pair = {terms.swiglu.gate(pair.x), terms.swiglu.up(pair.y)};
    }
    if (terms.activation == epilogue::Curve::bounded_relu) {
      transform([&](float value) { return epilogue::bounded_relu(value, terms.low, terms.high); });
    }
    if (terms.gated) {
#pragma unroll
      for (float2& pair : values_) pair.x *= pair.y;
    }
    transform([&](float value) { return value * out_scale; });
    if (terms.clamps) transform([&](float value) { return epilogue::clamp(value, terms.low, terms.high); });
  }

  float2 values_[kPairs];  // of the two rows, for each of the thread's tokens
};

}  // namespace sievemm::kernels
