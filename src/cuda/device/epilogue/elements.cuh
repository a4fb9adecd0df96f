// Elements whose type is known only at run time. Each function chooses once, then handles all of a thread's elements.
#pragma once

#include "cuda/device/arguments.hpp"
#include "cuda/device/ptx/arithmetic.cuh"
#include "cuda/device/ptx/convert.cuh"
#include "cuda/device/ptx/memory.cuh"

namespace sievemm::kernels {

/// Calls visit<type>().
template <class Visit>
__device__ void with_type(Type type, Visit visit) {
  if (type == Type::f16) return visit.template operator()<Type::f16>();
  if (type == Type::bf16) return visit.template operator()<Type::bf16>();
  if (type == Type::f32) return visit.template operator()<Type::f32>();
  if (type == Type::s32) return visit.template operator()<Type::s32>();
  if (type == Type::s8) return visit.template operator()<Type::s8>();
  if (type == Type::e4m3) return visit.template operator()<Type::e4m3>();
  visit.template operator()<Type::e5m2>();
}

/// Calls visit(an unsigned integer of the type's size).
template <class Visit>
__device__ void with_word(Type type, Visit visit) {
  if (bytes_of(type) == 2) return visit(u16{});
  if (bytes_of(type) == 4) return visit(u32{});
  visit(u8{});
}

/// 16-bit results lie in pairs of rows. This gives one of the two rows, for the even `pair`'s token and the next.
template <int kPairs>
__device__ u32 tokens_of_row(const uint2 (&bits)[kPairs], int pair, u32 row) {
  return ptx::permute(bits[pair].x, bits[(pair + 1) % kPairs].x, 0x5410 + row * 0x2222);
}

/// A thread's part of a piece of Y, or of a matrix of its shape: two neighbouring rows, for two neighbouring tokens out
/// of every eight.
template <int kPairs>
class Patch {
 public:
  __device__ Patch(OutputPart part, u32 row, u32 token)
      : matrix_(part.matrix),
        row_(row),
        token_(token),
        tokens_left_(row < part.output.rows ? static_cast<int>(part.end_token - token) : 0),
        has_second_row_(row + 1 < part.output.rows) {}

  __device__ u32 matrix() const { return matrix_; }
  __device__ u32 row() const { return row_; }

  /// What lies outside is 0.
  __device__ void load(const StridedMatrix& matrix, float2 (&values)[kPairs]) const {
    uint2 bits[kPairs];
    with_word(matrix.type, [&]<class Word>(Word) {
      for_each_pair<Word>(matrix, row_, [&](int pair, const Word* first) {
        bits[pair] = {ptx::load_if(has(pair), first),
                      ptx::load_if(has(pair) && has_second_row_, first + matrix.row_stride)};
      });
    });
    with_type(matrix.type, [&]<Type kType> {
#pragma unroll
      for (int i = 0; i < kPairs; ++i) values[i] = {ptx::widen<kType>(bits[i].x), ptx::widen<kType>(bits[i].y)};
    });
  }

  /// `bits` are as ptx::narrow() leaves them.
  __device__ void store(const Output& output, const uint2 (&bits)[kPairs]) const {
    with_word(output.y.type, [&]<class Word>(Word) {
      if (sizeof(Word) == 4 && output.stores_pairs && output.outgrows_l2) {
        for_each_pair<Word>(output.y, row_,
                            [&](int pair, Word* first) { ptx::stream_if(has(pair), first, bits[pair]); });
        return;
      }
      if (output.stores_pairs) return store_pairs<Word>(output.y, bits);
      if (sizeof(Word) == 2 && output.stores_token_pairs) return store_token_pairs(output.y, bits);
      // A gate and its up leave one result.
      const bool stores_second = has_second_row_ && !output.terms.gated;
      for_each_pair<Word>(output.y, output.terms.gated ? row_ / 2 : row_, [&](int pair, Word* first) {
        const u32 second = sizeof(Word) == 4 ? bits[pair].y : bits[pair].x >> 8 * sizeof(Word) % 32;
        ptx::store_if(has(pair), first, static_cast<Word>(bits[pair].x));
        ptx::store_if(has(pair) && stores_second, first + output.y.row_stride, static_cast<Word>(second));
      });
    });
  }

  template <class Word>
  __device__ void store_pairs(const StridedMatrix& y, const uint2 (&bits)[kPairs]) const {
    for_each_pair<Word>(y, row_, [&](int pair, Word* first) { store_both(has(pair), first, bits[pair]); });
  }

 private:
  static constexpr int step(int pair) { return pair / 2 * 8 + pair % 2; }
  __device__ bool has(int pair) const { return step(pair) < tokens_left_; }

  template <class Word, class Visit>
  __device__ void for_each_pair(const StridedMatrix& matrix, u32 row, Visit visit) const {
    Word* first = static_cast<Word*>(matrix.data) + matrix_ * matrix.matrix_skip + token_ * matrix.token_stride +
                  row * matrix.row_stride;
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) visit(pair, first + step(pair) * matrix.token_stride);
  }

  __device__ void store_token_pairs(const StridedMatrix& y, const uint2 (&bits)[kPairs]) const {
    for_each_pair<u16>(y, row_, [&](int pair, u16* first) {
      if (pair % 2 != 0) return;
      ptx::store_if(has(pair), first, tokens_of_row(bits, pair, 0));
      ptx::store_if(has(pair) && has_second_row_, first + y.row_stride, tokens_of_row(bits, pair, 1));
    });
  }

  __device__ static void store_both(bool inside, u8* y, uint2 bits) {
    ptx::store_if(inside, y, static_cast<u16>(bits.x));
  }
  __device__ static void store_both(bool inside, u16* y, uint2 bits) { ptx::store_if(inside, y, bits.x); }
  __device__ static void store_both(bool inside, u32* y, uint2 bits) { ptx::store_if(inside, y, bits); }

  u32 matrix_;
  u32 row_;
  u32 token_;
  int tokens_left_;
  bool has_second_row_;
};

}  // namespace sievemm::kernels
