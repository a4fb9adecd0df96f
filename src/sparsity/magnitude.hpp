#pragma once

#include "core/element.hpp"
#include "sparsity/rule.hpp"

namespace sievemm {

/// For a numeric type whose elements are loaded as a Word.
template <class Word>
pruning::Magnitude<Word> magnitude_of(DType dtype) {
  const ElementFormat& format = element_format(dtype);
  const auto sign = static_cast<Word>(format.encoding == Encoding::unsigned_integer ? 0 : format.sign_bit());
  auto top = static_cast<Word>(-1);
  Word finite = top;
  switch (format.encoding) {
    case Encoding::ieee:
      finite = static_cast<Word>(sign - 1 - (std::uint64_t{1} << format.fraction_bits));
      top = finite + 2;  // Inf lies between
      break;
    case Encoding::float_with_nan: finite = sign - 2; break;
    case Encoding::float_unsigned_zero: finite = sign - 1; break;
    default: break;
  }
  return {.sign = sign,
          .negated = format.encoding == Encoding::signed_integer ? sign : Word{0},
          .lone_sign_key = static_cast<Word>(sign & format.nonzero_bits()),
          .finite_key = finite,
          .top_key = top,
          .precision = format.is_float() ? format.fraction_bits + 1 : format.bits};
}

}  // namespace sievemm
