#include "sparsity/masks.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "core/arithmetic.hpp"
#include "sparsity/rule.hpp"
#include "sparsity/spans.hpp"

namespace sievemm {
namespace {

/// The mask's bits from `first`, a multiple of 64, with zeros from `count` on.
std::uint64_t word_at(const void* mask, std::int64_t first, std::int64_t count) {
  if (count - first >= kSpanElements) return Elements<64>::load(mask, first / kSpanElements);
  std::uint64_t word = 0;
  std::memcpy(&word, static_cast<const char*>(mask) + first / 8, ceil_div(count - first, 8));
  return word & ((std::uint64_t{1} << (count - first)) - 1);
}

template <class Pick>
std::int64_t count_picked_bits(VectorLevel level, const void* mask, std::int64_t count, Pick pick) {
  return with_vectors(level, [=](auto) {
    const std::int64_t words = count / kSpanElements;
    std::int64_t total = 0;
    for (std::int64_t word = 0; word < words; ++word) total += std::popcount(pick(Elements<64>::load(mask, word)));
    if (count % kSpanElements != 0) total += std::popcount(pick(word_at(mask, words * kSpanElements, count)));
    return total;
  });
}

/// The loops around a Span. One that would overhang an operand goes through buffers.
template <class Word, VectorLevel kLevel>
struct Runs {
  using S = Span<Word, kLevel>;
  static constexpr std::int64_t kBytes = sizeof(Word);
  static constexpr std::int64_t kSpanBytes = kSpanElements * kBytes;
  using Buffer = std::array<char, kSpanBytes>;

  static std::int64_t mark(const char* elements, std::int64_t count, std::uint64_t nonzero_bits, char* mask) {
    const auto bits = static_cast<Word>(nonzero_bits);
    std::int64_t total = 0;
    for (; count >= kSpanElements; count -= kSpanElements, elements += kSpanBytes, mask += kSpanElements / 8) {
      prefetch_next_page(elements, kSpanBytes);
      const std::uint64_t word = S::nonzeros(elements, bits);
      Elements<64>::store(mask, 0, word);
      total += std::popcount(word);
    }
    if (count == 0) return total;
    Buffer last{};
    std::memcpy(last.data(), elements, count * kBytes);
    const std::uint64_t word = S::nonzeros(last.data(), bits);
    std::memcpy(mask, &word, ceil_div(count, 8));
    return total + std::popcount(word);
  }

  static std::int64_t compress(const char* elements, std::int64_t count, const void* mask, char* values,
                               std::int64_t room) {
    std::int64_t first = 0;
    std::int64_t done = 0;
    for (; first + kSpanElements <= count && done + kSpanElements <= room; first += kSpanElements) {
      const std::uint64_t word = Elements<64>::load(mask, first / kSpanElements);
      prefetch_next_page(elements + first * kBytes, kSpanBytes);
      S::compress(elements + first * kBytes, word, values + done * kBytes);
      done += std::popcount(word);
    }
    // Fewer than 64 values are left, or only one span, so they all fit the buffer with a span's room after them.
    std::array<char, 2 * kSpanBytes> rest;
    const std::int64_t most = std::min<std::int64_t>(room - done, kSpanElements);
    std::int64_t held = 0;
    for (; first < count && held < most; first += kSpanElements) {
      const std::uint64_t word = word_at(mask, first, count);
      Buffer last;
      const char* span = elements + first * kBytes;
      if (count - first < kSpanElements) {
        last = {};
        span = static_cast<const char*>(std::memcpy(last.data(), span, (count - first) * kBytes));
      }
      S::compress(span, word, rest.data() + held * kBytes);
      held += std::popcount(word);
    }
    held = std::min(held, most);
    if (held > 0) std::memcpy(values + done * kBytes, rest.data(), held * kBytes);
    return done + held;
  }

  static std::int64_t expand(const char* values, std::int64_t available, const void* mask, std::int64_t count,
                             char* elements) {
    std::int64_t first = 0;
    std::int64_t done = 0;
    for (; first + kSpanElements <= count && done + kSpanElements <= available; first += kSpanElements) {
      const std::uint64_t word = Elements<64>::load(mask, first / kSpanElements);
      prefetch_next_page(values + done * kBytes, kSpanBytes);
      S::expand(values + done * kBytes, word, elements + first * kBytes);
      done += std::popcount(word);
    }
    for (; first < count; first += kSpanElements) {
      const std::uint64_t word = word_at(mask, first, count);
      Buffer in{};
      Buffer out;
      if (word != 0) std::memcpy(in.data(), values + done * kBytes, std::popcount(word) * kBytes);
      S::expand(in.data(), word, out.data());
      std::memcpy(elements + first * kBytes, out.data(), std::min(kSpanBytes, (count - first) * kBytes));
      done += std::popcount(word);
    }
    return done;
  }
};

}  // namespace

std::int64_t count_set_bits(VectorLevel level, const void* mask, std::int64_t count) {
  return count_picked_bits(level, mask, count, [](std::uint64_t word) { return word; });
}

std::int64_t count_violating_groups(VectorLevel level, const void* mask, std::int64_t count, Pattern pattern) {
  if (pattern == Pattern::one_of_two) {
    return count_picked_bits(level, mask, count, [](std::uint64_t word) { return pruning::violating_groups<2>(word); });
  }
  return count_picked_bits(level, mask, count, [](std::uint64_t word) { return pruning::violating_groups<4>(word); });
}

MaskCodec::MaskCodec(DType dtype, VectorLevel level)
    : width_(bit_width(dtype)), nonzero_bits_(element_format(dtype).nonzero_bits()), level_(level) {}

template <class Work>
std::int64_t MaskCodec::with_runs(const Work& work) const {
  const auto with_word = [&]<class Word>(Word) {
    return with_vectors(level_, [&]<class Level>(Level) { return work(Runs<Word, Level::value>{}); });
  };
  switch (width_) {
    case 8: return with_word(std::uint8_t{});
    case 16: return with_word(std::uint16_t{});
    case 32: return with_word(std::uint32_t{});
    default: return with_word(std::uint64_t{});
  }
}

std::int64_t MaskCodec::mark(const void* elements, std::int64_t count, void* mask) const {
  return with_runs([&]<class R>(R) {
    return R::mark(static_cast<const char*>(elements), count, nonzero_bits_, static_cast<char*>(mask));
  });
}

std::int64_t MaskCodec::compress(const void* elements, std::int64_t count, const void* mask, void* values,
                                 std::int64_t room) const {
  return with_runs([&]<class R>(R) {
    return R::compress(static_cast<const char*>(elements), count, mask, static_cast<char*>(values), room);
  });
}

std::int64_t MaskCodec::expand(const void* values, std::int64_t available, const void* mask, std::int64_t count,
                               void* elements) const {
  return with_runs([&]<class R>(R) {
    return R::expand(static_cast<const char*>(values), available, mask, count, static_cast<char*>(elements));
  });
}

}  // namespace sievemm
