// Which weights of a group or a tile survive pruning. It includes no header and uses only integers, so that the host
// and a GPU run the same code and keep the same weights.
#pragma once

// NOLINTBEGIN(modernize-avoid-c-arrays): device code has no standard library
namespace sievemm::pruning {

using Wide = unsigned long long;

template <class T>
constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

template <class T>
constexpr T smaller(T a, T b) {
  return a < b ? a : b;
}

/// significand * 2^exponent, in units of the type's smallest step.
struct Term {
  Wide significand;
  int exponent;
};

/// Reads the magnitudes of one element type, whose bits are a Word. magnitude_of() makes it.
template <class Word>
struct Magnitude {
  Word sign;
  Word negated;        ///< the sign bit of a two's complement type
  Word lone_sign_key;  ///< the sign bit alone is -0, or else NaN or the lowest integer, which outrank all
  Word finite_key;     ///< the largest of a finite value
  Word top_key;
  int precision;  ///< the bits of a significand, the leading one too

  /// Keys are in the order of magnitudes, with zeros at 0, and every NaN equal and on top.
  constexpr Word key(Word bits) const {
    const auto absolute = static_cast<Word>((bits & negated) != 0 ? -bits : bits & ~sign);
    return bits == sign ? lone_sign_key : smaller(absolute, top_key);
  }

  constexpr Term finite_term(Word key) const {
    const Wide exponent = larger<Wide>(Wide{key} >> (precision - 1), 1) - 1;
    return {key - (exponent << (precision - 1)), static_cast<int>(exponent)};
  }

  /// One Inf outweighs a tile of finite values, and one NaN a tile of Infs.
  constexpr Term term(Word key) const {
    if (key <= finite_key) return finite_term(key);
    return {1, finite_term(finite_key).exponent + precision + 4 * static_cast<int>(key - finite_key)};
  }
};

/// Takes a bit for each nonzero of 64 neighbours, lowest first. Returns the first bit of each group that is more than
/// half full.
template <int kSize>
constexpr Wide violating_groups(Wide nonzeros) {
  const Wide both = nonzeros & nonzeros >> 1;
  const Wide either = nonzeros | nonzeros >> 1;
  return kSize == 2 ? both & 0x5555555555555555 : ((both & either >> 2) | (either & both >> 2)) & 0x1111111111111111;
}

/// A bit for each nonzero that its group has too many, somewhere in that group.
template <int kSize>
constexpr Wide strays_among(Wide nonzeros) {
  const Wide both = nonzeros & nonzeros >> 1;
  return violating_groups<kSize>(nonzeros) | (kSize == 4 ? (both & both >> 2 & 0x1111111111111111) << 1 : 0);
}

/// Whether element `index` is in the larger half of its group, where the lower index wins a tie.
template <int kSize, class Word>
constexpr bool strip_keeps(const Word (&keys)[kSize], int index) {
  Word ahead = 0;
  for (int other = 0; other < kSize; ++other) {
    ahead += static_cast<Word>(other < index ? keys[other] >= keys[index] : keys[other] > keys[index]);
  }
  return ahead < kSize / 2;
}

/// A choice among a tile's elements, in row order from bit 15 down. So of two choices, the greater number has the
/// first element at which they differ.
using Choice = unsigned;
inline constexpr int kChoiceBits = 16;

constexpr Choice choice_of(int index) { return 1U << (kChoiceBits - 1 - index); }

/// The largest sum with one of each row and each column.
constexpr Wide largest_sum(const Wide (&w)[4]) { return larger(w[0] + w[3], w[1] + w[2]); }

/// The largest sum with two of each row and each column. The 90 choices are of three kinds, by how many elements the
/// upper two rows have in the columns a, b, c and d: 2 2 0 0 (6 choices), 1 1 2 0 (48) or 1 1 1 1 (36).
constexpr Wide largest_sum(const Wide (&w)[16]) {
  Wide best = 0;
  Wide upper_spread = 0;
  Wide lower_spread = 0;
  const auto split = [&](int a, int b, int c, int d) {
    const auto upper = [&](int first, int second) { return w[first] + w[4 + second]; };
    const auto lower = [&](int first, int second) { return w[8 + first] + w[12 + second]; };
    best = larger(best, upper(a, a) + upper(b, b) + lower(c, c) + lower(d, d));
    best = larger(best, larger(upper(a, b), upper(b, a)) + larger(lower(a, b), lower(b, a)) +
                            larger(upper(c, c) + lower(d, d), upper(d, d) + lower(c, c)));
    upper_spread = larger(upper_spread, upper(a, c) + upper(b, d));
    lower_spread = larger(lower_spread, lower(a, c) + lower(b, d));
  };
  split(0, 1, 2, 3);
  split(0, 2, 1, 3);
  split(0, 3, 1, 2);
  split(1, 2, 0, 3);
  split(1, 3, 0, 2);
  split(2, 3, 0, 1);
  return larger(best, upper_spread + lower_spread);
}

/// Whether choice `a` beats `b`, for terms whose bits lie in [low, high). It subtracts the sums 32 bits at a time from
/// the top, until the bits below can't change the sign.
template <int kCount>
constexpr bool beats(Choice a, Choice b, const Term (&terms)[kCount], int low, int high) {
  long long lead = 0;
  for (int place = high - 32; place + 32 > low && lead > -kCount && lead < kCount; place -= 32) {
    lead *= 1LL << 32;
    for (int i = 0; i < kCount; ++i) {
      const int shift = terms[i].exponent - place;
      if (((a ^ b) & choice_of(i)) == 0 || shift >= 32 || shift <= -64) continue;
      const long long digit =
          static_cast<unsigned>(shift < 0 ? terms[i].significand >> -shift : terms[i].significand << shift);
      lead += (a & choice_of(i)) != 0 ? digit : -digit;
    }
  }
  return lead != 0 ? lead > 0 : a > b;
}

/// Tries every choice. For the tiles whose sums don't fit a word.
template <int kCount>
constexpr Choice best_of_all(const Term (&terms)[kCount], int low, int high) {
  if (kCount == 4) return beats(0x9000, 0x6000, terms, low, high) ? 0x9000 : 0x6000;
  constexpr Choice kRows = 0xca9653;  // each digit is one way to keep two of four
  Choice best = 0xcc33;
  for (int rows = 0; rows < 6 * 6 * 6; ++rows) {
    const Choice a = kRows >> (rows % 6 * 4) & 15;
    const Choice b = kRows >> (rows / 6 % 6 * 4) & 15;
    const Choice c = kRows >> (rows / 36 * 4) & 15;
    // The last row has the columns that three rows have taken once, so none may be taken thrice or never.
    const Choice choice = a << 12 | b << 8 | c << 4 | (a ^ b ^ c);
    if ((a & b & c) == 0 && (a | b | c) == 15 && beats(choice, best, terms, low, high)) best = choice;
  }
  return best;
}

/// The half of each row and each column of a 4x4 or 2x2 tile with the largest sum, which is exact in every type. On a
/// tie, the greater Choice wins.
template <int kCount, class Word>
constexpr Choice tile_keeps(const Word (&keys)[kCount], const Magnitude<Word>& magnitude) {
  Word largest = 0;
  auto below_smallest = static_cast<Word>(-1);  // a zero wraps round, and so is left out
  for (const Word key : keys) {
    largest = larger(largest, key);
    below_smallest = smaller(below_smallest, static_cast<Word>(key - 1));
  }
  const int low = magnitude.term(static_cast<Word>(below_smallest + 1)).exponent;
  const int high = magnitude.term(largest).exponent + magnitude.precision;
  // A word holds three bits of carries, the terms, and below them the choice, which breaks ties as the sums are
  // compared.
  if (largest <= magnitude.finite_key && high - low <= 64 - 3 - kChoiceBits) {
    Wide weights[kCount] = {};
    for (int i = 0; i < kCount; ++i) {
      const Term term = magnitude.finite_term(keys[i]);
      weights[i] = term.significand << ((term.exponent - low + kChoiceBits) & 63) | choice_of(i);
    }
    return largest_sum(weights) & ((1U << kChoiceBits) - 1);
  }
  Term terms[kCount] = {};
  for (int i = 0; i < kCount; ++i) terms[i] = magnitude.term(keys[i]);
  return best_of_all(terms, low, high);
}

}  // namespace sievemm::pruning
// NOLINTEND(modernize-avoid-c-arrays)
