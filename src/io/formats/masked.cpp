#include "io/formats/masked.hpp"

#include <algorithm>
#include <utility>

#include "core/parallel.hpp"
#include "sparsity/elements.hpp"
#include "sparsity/magnitude.hpp"

namespace sievemm::io {
namespace {

constexpr std::string_view kOriginal = "_orig";
constexpr std::string_view kMask = "_mask";
constexpr std::int64_t kElementsPerEntry = 1024;

/// For contiguous tensors of one type. Returns whether every product fits it.
template <class E>
bool multiply(const TensorView& original, const TensorView& mask, const MutableTensorView& result) {
  using Word = typename E::Word;
  const DType dtype = original.dtype;
  const auto magnitude = magnitude_of<Word>(dtype);
  const auto one = static_cast<Word>(*encode(dtype, 1));
  const auto zero_sign = static_cast<Word>(magnitude.sign & ~element_format(dtype).nonzero_bits());
  const std::int64_t count = original.size();
  bool fits = true;
#pragma omp parallel for reduction(&& : fits) num_threads(team_if(E::kWholeBytes&& count > kParallelWork))
  for (std::int64_t i = 0; i < count; ++i) {
    const Word bits = E::load(original.data, i);
    const Word factor = E::load(mask.data, i);
    const Word kept = factor == one ? static_cast<Word>(-1) : zero_sign;
    Word product = bits & kept;
    // Other factors than 0 and 1 are rare, and so are Inf and NaN, which 0 does not clear.
    if (std::min<Word>(factor, factor ^ one) != 0 || (magnitude.key(bits) > magnitude.finite_key && factor == 0)) {
      const std::optional<std::uint64_t> rounded = encode(dtype, decode(dtype, bits) * decode(dtype, factor));
      fits = fits && rounded.has_value();
      product = static_cast<Word>(rounded.value_or(0));
    }
    E::store(result.data, i, product);
  }
  return fits;
}

/// Any form but CSR stores at least a bit for each element.
std::int64_t stored_elements(const StoredTensor& tensor) {
  const auto* matrix = std::get_if<Matrix>(&tensor);
  const auto* csr = matrix != nullptr ? std::get_if<CsrForm>(&matrix->form()) : nullptr;
  return csr != nullptr ? csr->values.size() : element_count(shape_of(tensor));
}

/// Comes before either is expanded.
void require_pair(const StoredTensor& original, const StoredTensor& mask) {
  const Shape shape = shape_of(original);
  if (shape != shape_of(mask)) {
    refuse("Its {} is {} and its {} is {}, but they must have one shape. Save the model again.", kOriginal,
           to_string(shape), kMask, to_string(shape_of(mask)));
  }
  const std::int64_t stored = std::max(stored_elements(original), stored_elements(mask));
  if ((element_count(shape) - kMaxUnbacked) / kElementsPerEntry > stored) {
    refuse(
        "Its {} and {} are {} with {} entries, past the limit of 2^24 elements and {} more for each entry. Save their "
        "product instead.",
        kOriginal, kMask, to_string(shape), stored, kElementsPerEntry);
  }
}

/// As in PyTorch, the mask takes the weight's type first.
ConstTensor product(const ConstTensor& original, ConstTensor mask) {
  const DType dtype = original.dtype;
  if (mask.dtype != dtype) mask = convert(mask, dtype);
  const Tensor result = zeros(dtype, original.shape);
  if (!with_elements(dtype, [&]<class E>(E) { return multiply<E>(original, mask, result); })) {
    refuse("The product of its {} and {} does not fit {}. A mask should hold 0 and 1.", kOriginal, kMask, name(dtype));
  }
  return result;
}

}  // namespace

void join_masked_weights(Contents& contents) {
  for (const std::string& stem : stems_with(contents, kOriginal, kMask)) {
    const auto original = contents.tensors.extract(stem + std::string(kOriginal));
    const auto mask = contents.tensors.extract(stem + std::string(kMask));
    const bool ambiguous = contents.tensors.contains(stem);
    contents.tensors[stem] = [ambiguous, read_original = original.mapped(), read_mask = mask.mapped()] {
      if (ambiguous) refuse("It is stored both whole and as {} and {}. Save only one of the two.", kOriginal, kMask);
      StoredTensor factors = read_mask();
      const StoredTensor weights = read_original();
      require_pair(weights, factors);
      // Nothing else may hold the mask, whose pages go once it is converted.
      ConstTensor expanded = dense(std::exchange(factors, {}));
      return product(dense(weights), std::move(expanded));
    };
  }
}

}  // namespace sievemm::io
