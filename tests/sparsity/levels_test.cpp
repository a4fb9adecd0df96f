// Whole matrices, large enough for threads and with ragged edges, against the definitions at every level.
#include "sparsity/levels.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>
#include <span>

#include "core/arithmetic.hpp"
#include "cpu/bitmap/panels.hpp"
#include "sievemm/prune.hpp"
#include "sievemm/statistics.hpp"
#include "sparsity/examples.hpp"
#include "sparsity/selection.hpp"
#include "sparsity/survey.hpp"

namespace sievemm::testing {
namespace {

using Bits = std::vector<std::uint64_t>;

class Preparing : public EveryLevel {};
INSTANTIATE_TEST_SUITE_P(At, Preparing, EveryLevel::all(), EveryLevel::label);

Bits bits_of(const TensorView& tensor) {
  Bits bits(tensor.size());
  for (std::int64_t i = 0; i < std::ssize(bits); ++i) bits[i] = load_bits(tensor.data, bit_width(tensor.dtype), i);
  return bits;
}

/// Any bits, NaN too, and otherwise +0 or the sign alone.
Bits random_bits(DType dtype, std::int64_t count, unsigned percent) {
  std::mt19937_64 random(count);
  Bits bits(count);
  for (std::uint64_t& one : bits) {
    const std::uint64_t draw = random();
    one =
        draw % 100 < percent ? random() >> (64 - bit_width(dtype)) : draw % 31 / 30 * element_format(dtype).sign_bit();
  }
  return bits;
}

Bits without_negative_zeros(DType dtype, Bits bits) {
  std::ranges::replace_if(bits, [=](std::uint64_t one) { return is_zero(dtype, one); }, 0);
  return bits;
}

/// Every form, a bitmask that also stores zeros, and dense ones that are column-major, and have gaps and no alignment.
std::vector<Matrix> in_every_shape(DType dtype, const Shape& shape, const Bits& bits) {
  const Tensor dense = with_bits(dtype, shape, bits);
  std::vector<Matrix> all = in_each_form(dense);
  Bits marked = bits;
  std::ranges::replace_if(marked, [=](std::uint64_t one) { return one != 0; }, 1);
  const Matrix places = to_form(with_bits(DType::u8, shape, marked), FormKind::bitmask);
  BitmaskForm form = std::get<BitmaskForm>(places.form());
  Bits stored = bits;
  std::erase(stored, 0);
  form.values = with_bits(dtype, {std::ssize(stored)}, stored);
  all.emplace_back(shape[0], shape[1], form);

  const Tensor by_columns = convert(dense.transposed(), dtype);
  all.emplace_back(Tensor(by_columns.transposed(), by_columns.owner));
  const Tensor room = zeros(dtype, {shape[0] + 1, shape[1] + 3});
  for (std::int64_t i = 0; i < std::ssize(bits); ++i)
    store_bits(room.as<char>() + 1, bit_width(dtype), i + i / shape[1] * 3, bits[i]);
  all.emplace_back(Tensor({room.as<char>() + 1, dtype, shape, room.strides}, room.owner));
  return all;
}

TEST_P(Preparing, EveryFormIsCountedAndConvertedAlike) {
  const Shape shape{70, 4203};
  for (const auto& [dtype, percent] :
       {std::pair(DType::e2m3, 9U), {DType::e4m3, 50}, {DType::f16, 4}, {DType::f32, 95}, {DType::f64, 30}}) {
    const Bits bits = random_bits(dtype, element_count(shape), percent);
    const Bits clean = without_negative_zeros(dtype, bits);
    const std::int64_t nonzeros = std::ssize(clean) - std::ranges::count(clean, 0);
    std::int64_t violations = 0;
    std::int64_t strays = 0;
    std::set<std::pair<std::int64_t, std::int64_t>> tiles;
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      for (std::int64_t column = 0; column < shape[1]; column += 4) {
        const auto group =
            std::span(clean).subspan(row * shape[1] + column, std::min<std::int64_t>(4, shape[1] - column));
        if (std::ssize(group) - std::ranges::count(group, 0) <= 2) continue;
        ++violations;
        strays += std::ssize(group) - std::ranges::count(group, 0) - 2;
        tiles.emplace(row / kSurveyTileRows, column / 32);
      }
    }
    for (const Matrix& matrix : in_every_shape(dtype, shape, bits)) {
      SCOPED_TRACE(fmt::format("{} {}", name(dtype), name(form_kind(matrix))));
      EXPECT_EQ(statistics(matrix).nonzeros, nonzeros);
      EXPECT_EQ(check(matrix).violations, violations);
      EXPECT_EQ(survey_on_host(matrix, Pattern::two_of_four, 32), (Survey{nonzeros, std::ssize(tiles), strays}));
      EXPECT_TRUE(bits_of(to_dense(matrix)) == (form_kind(matrix) == FormKind::dense ? bits : clean));
      EXPECT_TRUE(bits_of(to_dense(to_form(matrix, FormKind::bitmask))) == clean);
      EXPECT_TRUE(bits_of(to_dense(to_form(matrix, FormKind::csr))) == clean);
    }
  }
}

TEST_P(Preparing, PanelsHoldEachColumnsMaskAndNonzeros) {
  using cpu_backend::kPanelRows;
  const Shape shape{131, 4203};
  for (const auto& [dtype, percent] : {std::pair(DType::s8, 50U), {DType::bf16, 90}, {DType::f32, 3}}) {
    const Bits bits = random_bits(dtype, element_count(shape), percent);
    Bits masks;
    Bits values;
    std::vector<std::int64_t> starts{0};
    for (std::int64_t top = 0; top < shape[0]; top += kPanelRows) {
      for (std::int64_t column = 0; column < shape[1]; ++column) {
        masks.push_back(0);
        for (std::int64_t row = top; row < std::min(top + kPanelRows, shape[0]); ++row) {
          if (is_zero(dtype, bits[row * shape[1] + column])) continue;
          masks.back() |= 1U << (row - top);
          values.push_back(bits[row * shape[1] + column]);
        }
      }
      starts.push_back(std::ssize(values));
    }
    values.resize(values.size() + cpu_backend::kValuePadding * 8 / bit_width(dtype));
    for (const Matrix& matrix : in_every_shape(dtype, shape, bits)) {
      const cpu_backend::Panels panels = cpu_backend::pack_panels(matrix);
      EXPECT_EQ(panels.starts, starts);
      EXPECT_TRUE(bits_of(panels.masks) == masks && bits_of(panels.values) == values) << name(dtype);
      const Tensor dense = with_bits(dtype, shape, Bits(bits.size(), 1));
      cpu_backend::expand_panels(panels, dense.data);
      EXPECT_TRUE(bits_of(dense) == without_negative_zeros(dtype, bits)) << name(dtype);
    }
  }
}

/// The order of magnitudes, which another test holds to their values.
Bits keys_of(DType dtype, Bits bits) {
  const auto magnitude = magnitude_of<std::uint64_t>(dtype);
  for (std::uint64_t& one : bits) one = magnitude.key(one) & (magnitude.sign * 2 - 1);
  return bits;
}

Bits keep_largest(DType dtype, const Bits& bits, std::int64_t length, std::int64_t keep) {
  const Bits keys = keys_of(dtype, bits);
  Bits result(bits.size());
  std::vector<std::int64_t> order(length);
  for (std::int64_t first = 0; first < std::ssize(bits); first += length) {
    std::iota(order.begin(), order.end(), first);
    std::ranges::nth_element(order, order.begin() + keep, {}, [&](std::int64_t i) { return std::pair(~keys[i], i); });
    for (const std::int64_t index : std::span(order).first(keep)) result[index] = bits[index];
  }
  return result;
}

void expect_largest_kept(DType dtype, const Shape& shape, const Bits& bits, const PruneOptions& options) {
  const std::int64_t length = options.per == PruneScope::row ? shape[1] : std::ssize(bits);
  EXPECT_TRUE(bits_of(prune(with_bits(dtype, shape, bits), options)) ==
              keep_largest(dtype, bits, length, length - pruned_count(options.sparsity, length)))
      << name(dtype) << " " << to_string(shape) << " to " << options.sparsity;
}

TEST_P(Preparing, MagnitudePruningKeepsTheLargestAndTheFirstTies) {
  for (const DType dtype : {DType::e2m1, DType::s8, DType::f16, DType::f32, DType::f64}) {
    const Bits bits = random_bits(dtype, element_count({70, 4001}), 70);
    for (const double sparsity : {0.001, 0.3, 0.6, 0.9999}) {
      expect_largest_kept(dtype, {70, 4001}, bits, {sparsity});
      expect_largest_kept(dtype, {70, 4001}, bits, {sparsity, PruneScope::row});
    }
    expect_largest_kept(dtype, {2, std::ssize(bits) / 2}, bits, {0.5, PruneScope::row});
  }
}

TEST_P(Preparing, MagnitudePruningIsExactWhereItsSampleMisleads) {
  constexpr std::int64_t kCount = 1 << 18;
  const Bits ordinary = random_bits(DType::u16, kCount, 100);
  for (const std::uint64_t sampled : {0x0001, 0x7f000000}) {
    Bits bits = ordinary;
    for (std::int64_t i = 0; i < selection::sample_size(kCount); ++i)
      bits[selection::sampled_place(kCount, i)] = sampled;
    expect_largest_kept(DType::f32, {1, kCount}, bits, {0.5});
  }
}

template <int kSize>
void expect_strips(DType dtype, Pattern pattern) {
  const Shape shape{130, 523};
  const Bits bits = random_bits(dtype, element_count(shape), 80);
  const Bits keys = keys_of(dtype, bits);
  Bits expected(bits.size());
  for (std::int64_t index = 0; index < std::ssize(bits); ++index) {
    const std::int64_t column = index % shape[1];
    const int place = static_cast<int>(column % kSize);
    std::uint64_t group[kSize] = {};  // NOLINT(modernize-avoid-c-arrays): the rule takes plain arrays
    for (int i = 0; i < kSize && column - place + i < shape[1]; ++i) group[i] = keys[index - place + i];
    expected[index] = pruning::strip_keeps(group, place) ? bits[index] : 0;
  }
  EXPECT_TRUE(bits_of(prune(with_bits(dtype, shape, bits), pattern)) == expected)
      << name(dtype) << " " << name(pattern);
}

TEST_P(Preparing, StripsAreThoseOfTheRuleThatAGpuRuns) {
  for (const DType dtype : {DType::e2m1, DType::s8, DType::e4m3, DType::bf16, DType::f32, DType::f64}) {
    expect_strips<4>(dtype, Pattern::two_of_four);
    expect_strips<2>(dtype, Pattern::one_of_two);
  }
}

}  // namespace
}  // namespace sievemm::testing
