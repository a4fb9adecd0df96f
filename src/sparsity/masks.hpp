// Between a run of elements and its compressed form: a mask, where element i is bit i % 8 of byte i / 8, and the masked
// values side by side. A row of the bitmask form is such a run, and so is a panel of the CPU, column after column.
//
// Every level gives the same bits. Nothing needs any alignment, and nothing outside the operands is touched.
#pragma once

#include <cstdint>

#include "core/vector_level.hpp"
#include "sievemm/dtype.hpp"
#include "sievemm/pattern.hpp"

namespace sievemm {

/// Among the mask's first `count` bits.
std::int64_t count_set_bits(VectorLevel level, const void* mask, std::int64_t count);

/// The groups among the mask's first `count` bits that break the pattern.
std::int64_t count_violating_groups(VectorLevel level, const void* mask, std::int64_t count, Pattern pattern);

/// For runs of one type, whose elements are whole bytes.
class MaskCodec {
 public:
  MaskCodec(DType dtype, VectorLevel level);

  /// Writes the mask of the nonzeros, in whole bytes, and returns how many they are.
  std::int64_t mark(const void* elements, std::int64_t count, void* mask) const;

  /// Writes the masked elements, and returns how many they are. Of the `room` values, it may overwrite any that follow.
  std::int64_t compress(const void* elements, std::int64_t count, const void* mask, void* values,
                        std::int64_t room) const;

  /// Writes every element, and returns how many values it took. It may read all that are `available`.
  std::int64_t expand(const void* values, std::int64_t available, const void* mask, std::int64_t count,
                      void* elements) const;

 private:
  template <class Work>
  std::int64_t with_runs(const Work& work) const;

  int width_;
  std::uint64_t nonzero_bits_;
  VectorLevel level_;
};

}  // namespace sievemm
