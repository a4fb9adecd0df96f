// The first and the last step of a layer of experts, as the CPU and the kernels take them. A pair is one token with one
// of its experts, numbered token by token.
#pragma once

namespace sievemm {

/// Pitches count elements, and rows have no gaps.
struct Routing {
  /// A pair's place, where its id is -1; and where that is no expert's either.
  static constexpr unsigned kNowhere = ~0U;
  static constexpr unsigned kStray = kNowhere - 1;

  unsigned tokens;
  unsigned top;
  unsigned experts;
  unsigned columns;

  const void* x;
  long x_pitch;
  const void* ids;
  bool ids_are_s64;
  const void* shares;
  bool shares_are_f32;  ///< or else of X's type
  void* y;
  long y_pitch;

  // Scratch memory.
  int* ends;
  unsigned* places;  ///< of each pair, among the sorted
  void* sorted;      ///< first each pair's token, and then its expert's result
  long sorted_pitch;

  constexpr unsigned pairs() const { return tokens * top; }

  constexpr long id_of(unsigned pair) const {
    return ids_are_s64 ? static_cast<const long*>(ids)[pair] : static_cast<const int*>(ids)[pair];
  }

  /// Or kNowhere, or kStray.
  constexpr unsigned expert_of(unsigned pair) const {
    const long id = id_of(pair);
    if (id >= 0 && id < experts) return static_cast<unsigned>(id);
    return id == -1 ? kNowhere : kStray;
  }
};

}  // namespace sievemm
