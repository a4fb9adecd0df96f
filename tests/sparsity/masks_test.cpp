#include "sparsity/masks.hpp"

#include <random>
#include <vector>

#include "core/arithmetic.hpp"
#include "cpu/fenced_array.hpp"
#include "sparsity/levels.hpp"

namespace sievemm::testing {
namespace {

using cpu_backend::FencedArray;
using Bits = std::vector<std::uint64_t>;

class Masks : public EveryLevel {};
INSTANTIATE_TEST_SUITE_P(At, Masks, EveryLevel::all(), EveryLevel::label);

Bits bits_of(const FencedArray& array, int width, std::int64_t count) {
  Bits bits(count);
  for (std::int64_t i = 0; i < count; ++i) bits[i] = load_bits(array.data(), width, i);
  return bits;
}

/// Each operand has just its size, and ends at a page that can't be touched, or `gap` bytes before it.
void expect_round_trip(DType dtype, VectorLevel level, const Bits& bits, std::int64_t gap) {
  const int width = bit_width(dtype);
  const std::int64_t count = std::ssize(bits);
  const FencedArray elements(dtype, count, gap);
  Bits nonzeros;
  Bits cleaned(count);
  Bits mask_bytes(ceil_div(count, 8));
  for (std::int64_t i = 0; i < count; ++i) {
    store_bits(elements.data(), width, i, bits[i]);
    if (is_zero(dtype, bits[i])) continue;
    nonzeros.push_back(cleaned[i] = bits[i]);
    mask_bytes[i / 8] |= 1U << (i % 8);
  }
  const std::int64_t stored = std::ssize(nonzeros);
  const FencedArray mask(DType::u8, std::ssize(mask_bytes));
  const FencedArray values(dtype, stored, gap);
  const FencedArray expanded(dtype, count, gap);
  const MaskCodec codec(dtype, level);

  ASSERT_EQ(codec.mark(elements.data(), count, mask.data()), stored);
  ASSERT_EQ(bits_of(mask, 8, std::ssize(mask_bytes)), mask_bytes);
  // A mask may go on past the run.
  if (count % 8 != 0) mask.data<std::uint8_t>()[count / 8] |= 0xff << (count % 8);
  ASSERT_EQ(count_set_bits(level, mask.data(), count), stored);
  ASSERT_EQ(codec.compress(elements.data(), count, mask.data(), values.data(), stored), stored);
  ASSERT_EQ(bits_of(values, width, stored), nonzeros);
  ASSERT_EQ(codec.expand(values.data(), stored, mask.data(), count, expanded.data()), stored);
  ASSERT_EQ(bits_of(expanded, width, count), cleaned);
}

TEST_P(Masks, CompressAndExpandEveryLengthAndDensityWithinTheirOperands) {
  std::mt19937_64 random(1);
  for (const DType dtype : {DType::s8, DType::e4m3, DType::f16, DType::s16, DType::f32, DType::f64, DType::u64}) {
    const int width = bit_width(dtype);
    for (const std::int64_t count : {0, 1, 7, 8, 63, 64, 65, 127, 128, 200, 1024, 4099}) {
      for (const unsigned percent : {0, 2, 50, 97, 100}) {
        Bits bits(count);
        // A single bit shows a lane or a byte that is overlooked, and the sign alone is -0.
        for (std::uint64_t& one : bits) {
          const std::uint64_t any = random() % 2 == 0 ? std::uint64_t{1} << random() % width : random() >> (64 - width);
          one = random() % 100 < percent ? any : 0;
        }
        SCOPED_TRACE(fmt::format("{} {} at {}%", count, name(dtype), percent));
        expect_round_trip(dtype, level(), bits, 0);
        expect_round_trip(dtype, level(), bits, 1);
      }
    }
  }
}

TEST_P(Masks, FindEveryViolatingGroupUpToTheEnd) {
  std::mt19937 random(2);
  std::vector<std::uint8_t> mask(200);
  for (std::uint8_t& byte : mask) byte = random();
  for (const Pattern pattern : {Pattern::two_of_four, Pattern::one_of_two}) {
    const int size = group_size(pattern);
    for (const std::int64_t count : {0, 3, 64, 67, 130, 1595, 1600}) {
      std::vector<int> in_group(ceil_div(count, size));
      for (std::int64_t i = 0; i < count; ++i) in_group[i / size] += mask[i / 8] >> (i % 8) & 1;
      EXPECT_EQ(count_violating_groups(level(), mask.data(), count, pattern),
                std::ranges::count_if(in_group, [&](int nonzeros) { return nonzeros > size / 2; }));
    }
  }
}

}  // namespace
}  // namespace sievemm::testing
