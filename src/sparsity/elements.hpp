// Loops over elements, compiled once for each width so that they vectorise.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/element.hpp"
#include "core/fail.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm {

/// Less work than this, in elements, is not worth waking threads for.
inline constexpr std::int64_t kParallelWork = 1 << 16;
/// The same for a quick pass that is made over each expert of a model. While other programs use the cores, a team takes
/// milliseconds to meet.
inline constexpr std::int64_t kParallelWorkOfExpert = 1 << 20;

template <int kWidth>
struct Elements {
  using Word = std::conditional_t<
      kWidth <= 8, std::uint8_t,
      std::conditional_t<kWidth == 16, std::uint16_t, std::conditional_t<kWidth == 32, std::uint32_t, std::uint64_t>>>;

  /// Narrower elements share bytes, so only one thread may write an array of them.
  static constexpr bool kWholeBytes = kWidth >= 8;

  static Word load(const void* array, std::int64_t index) {
    if constexpr (kWholeBytes) {
      Word word = 0;
      std::memcpy(&word, static_cast<const char*>(array) + index * (kWidth / 8), sizeof word);
      return word;
    } else {
      return static_cast<Word>(load_bits(array, kWidth, index));
    }
  }

  static void store(void* array, std::int64_t index, Word word) {
    if constexpr (kWholeBytes) {
      std::memcpy(static_cast<char*>(array) + index * (kWidth / 8), &word, sizeof word);
    } else {
      store_bits(array, kWidth, index, word);
    }
  }

  static void load_many(const void* array, std::int64_t first, std::int64_t count, Word* words) {
    for (std::int64_t i = 0; i < count; ++i) words[i] = load(array, first + i);
  }

  static void store_many(void* array, std::int64_t first, std::int64_t count, const Word* words) {
    for (std::int64_t i = 0; i < count; ++i) store(array, first + i, words[i]);
  }
};

/// Calls `work(Elements<bit_width(dtype)>{})`.
template <class Work>
auto with_elements(DType dtype, const Work& work) {
  switch (bit_width(dtype)) {
    case 4: return work(Elements<4>{});
    case 6: return work(Elements<6>{});
    case 8: return work(Elements<8>{});
    case 16: return work(Elements<16>{});
    case 32: return work(Elements<32>{});
    default: return work(Elements<64>{});
  }
}

inline bool is_numeric(DType dtype) { return element_format(dtype).encoding != Encoding::opaque; }

inline void require_numeric(DType dtype) {
  if (!is_numeric(dtype)) {
    refuse("{} elements can be stored and copied, but not told from zero. Use a real type.", name(dtype));
  }
}

/// A host tensor in row-major order without gaps: itself if it is so already, or else a copy.
inline ConstTensor contiguous(const ConstTensor& tensor) {
  if (!tensor.device.is_cuda() && tensor.contiguous()) return tensor;
  return convert(tensor, tensor.dtype);
}

}  // namespace sievemm
