// The contract in cpu/kernels/micro_kernel.hpp, to the bit.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>
#include <span>
#include <vector>

#include "cpu/fenced_array.hpp"
#include "cpu/instruction_sets.hpp"

namespace sievemm::cpu_backend {
namespace {

FencedArray random_array(DType dtype, std::int64_t count, std::int64_t gap = 0) {
  std::mt19937 random(count);
  std::normal_distribution<double> normal;
  FencedArray array(dtype, count, gap);
  for (std::int64_t i = 0; i < count; ++i) array.set(i, normal(random));
  return array;
}

std::vector<float> contents(const FencedArray& array, std::int64_t count) {
  return {array.data<float>(), array.data<float>() + count};
}

/// A packed panel of random values, whose padding is NaN, and the same panel with its zeros.
struct TestPanel {
  TestPanel(DType dtype, const std::vector<ColumnMask>& pattern)
      : columns(std::ssize(pattern)),
        nonzeros(std::transform_reduce(pattern.begin(), pattern.end(), 0, std::plus{}, std::popcount<ColumnMask>)),
        masks(DType::u32, columns),
        values(random_array(dtype, nonzeros, kValuePadding)),
        dense(DType::f32, columns * kPanelRows) {
    std::ranges::copy(pattern, masks.data<ColumnMask>());
    for (std::int64_t i = 0, next = 0; i < columns * kPanelRows; ++i) {
      dense.set(i, (pattern[i / kPanelRows] >> i % kPanelRows & 1) != 0 ? values.get(next++) : 0);
    }
  }

  PanelCursor begin() const { return {masks.data<ColumnMask>(), values.data()}; }

  std::int64_t columns;
  std::int64_t nonzeros;
  FencedArray masks;
  FencedArray values;
  FencedArray dense;
};

/// No column, an empty one, a full one, and every byte in every place of a mask.
std::vector<std::vector<ColumnMask>> patterns() {
  std::vector<ColumnMask> every_byte(256);
  for (ColumnMask byte = 0; byte < 256; ++byte) {
    every_byte[byte] = byte | (byte * 3 & 0xff) << 8 | (byte * 37 & 0xff) << 16 | ~byte << 24;
  }
  return {{}, {0}, {~0U}, {1U << 31, 0, 1}, every_byte};
}

std::vector<float> chained_sums(const TestPanel& w, const float* x, int tokens, std::vector<float> sums, bool fused) {
  for (std::int64_t column = 0; column < w.columns; ++column) {
    for (int i = 0; i < tokens * kPanelRows; ++i) {
      const float weight = w.dense.data<float>()[column * kPanelRows + i % kPanelRows];
      const float input = x[column * tokens + i / kPanelRows];
      sums[i] = fused ? std::fma(weight, input, sums[i]) : weight * input + sums[i];
    }
  }
  return sums;
}

void expect_end(const TestPanel& w, PanelCursor end, DType dtype) {
  EXPECT_EQ(end.masks, w.begin().masks + w.columns);
  EXPECT_EQ(end.values, static_cast<const void*>(w.values.data<char>() + byte_size(dtype, w.nonzeros)));
}

using MicroKernel = EveryKernel;

/// Checks the sums that `kernel(panel, tokens - 1, x, sums)` leaves, for each pattern and token count.
template <class Kernel>
void expect_chained_sums(DType dtype, const MicroKernels& kernels, const Kernel& kernel) {
  for (const auto& pattern : patterns()) {
    const TestPanel w(dtype, pattern);
    for (int tokens = 1; tokens <= kernels.tile_tokens; ++tokens) {
      const int count = tokens * kPanelRows;
      const FencedArray x = random_array(DType::f32, w.columns * tokens);
      const FencedArray sums = random_array(DType::f32, count);
      const auto expected = chained_sums(w, x.data<float>(), tokens, contents(sums, count), kernels.fused);
      kernel(w, tokens - 1, x.data<float>(), sums.data<float>());
      EXPECT_EQ(contents(sums, count), expected) << tokens << " tokens, " << w.columns << " columns";
    }
  }
}

TEST_P(MicroKernel, StreamAddsInColumnOrder) {
  expect_chained_sums(dtype(), kernels(), [](const TestPanel& w, int index, const float* x, float* sums) {
    expect_end(w, kernels().stream[index](w.begin(), w.columns, x, sums), dtype());
  });
}

TEST_P(MicroKernel, DenseAddsInColumnOrder) {
  expect_chained_sums(dtype(), kernels(), [](const TestPanel& w, int index, const float* x, float* sums) {
    kernels().dense[index](w.dense.data<float>(), w.columns, x, sums, nullptr);
  });
}

TEST_P(MicroKernel, ExpandAddsInColumnOrderAndLeavesTheDensePanel) {
  expect_chained_sums(dtype(), kernels(), [](const TestPanel& w, int index, const float* x, float* sums) {
    const std::int64_t count = w.columns * kPanelRows;
    const FencedArray dense(DType::f32, count);
    const PanelCursor end = kernels().expand[index](w.begin(), w.columns, x, sums, dense.data<float>());
    EXPECT_EQ(contents(dense, count), contents(w.dense, count));
    expect_end(w, end, dtype());
  });
}

TEST_P(MicroKernel, PairAddsEachPanelInColumnOrder) {
  for (const auto& pattern : patterns()) {
    const TestPanel first(dtype(), pattern);
    const TestPanel second(dtype(), {pattern.rbegin(), pattern.rend()});
    const FencedArray x = random_array(DType::f32, first.columns);
    const FencedArray sums = random_array(DType::f32, 64);
    const float* before = sums.data<float>();
    auto expected = chained_sums(first, x.data<float>(), 1, {before, before + 32}, kernels().fused);
    std::ranges::copy(chained_sums(second, x.data<float>(), 1, {before + 32, before + 64}, kernels().fused),
                      std::back_inserter(expected));
    const auto ends =
        kernels().pair({first.begin(), second.begin()}, first.columns, x.data<float>(), sums.data<float>());
    EXPECT_EQ(contents(sums, 64), expected);
    expect_end(first, ends[0], dtype());
    expect_end(second, ends[1], dtype());
  }
}

/// One nonzero's share of a row kernel's work.
void add_to_row(float weight, const float* x, std::span<float> sums, bool fused) {
  for (float& sum : sums) sum = fused ? std::fma(weight, *x++, sum) : weight * *x++ + sum;
}

TEST_P(MicroKernel, SkipAddsOnlyTheNonzerosInColumnOrder) {
  std::vector<std::vector<ColumnMask>> slabs = patterns();
  const std::vector<ColumnMask> every_byte = slabs.back();
  slabs.back().assign(kMaxSkipColumns, ~0U);
  for (const auto& [first, count] : {std::pair{0, 64}, {64, 31}, {95, 33}, {192, 64}}) {
    slabs.emplace_back(&every_byte[first], &every_byte[first] + count).at(7) = 0;
  }
  for (const auto& pattern : slabs) {
    const TestPanel w(dtype(), pattern);
    OpenPanel open;
    expect_end(w, kernels().open(w.begin(), w.columns, open), dtype());
    for (int vectors = 1; vectors <= kMaxSkipVectors; ++vectors) {
      const std::int64_t tokens = std::int64_t{vectors} * kernels().lanes;
      const FencedArray x = random_array(DType::f32, w.columns * tokens);
      const FencedArray sums = random_array(DType::f32, kPanelRows * tokens);
      std::vector<float> expected = contents(sums, kPanelRows * tokens);
      for (int column = 0; column < w.columns; ++column) {
        if (pattern[column] == 0) std::fill_n(x.data<float>() + column * tokens, tokens, NAN);
        for (int row = 0; row < kPanelRows; ++row) {
          if ((pattern[column] >> row & 1) == 0) continue;
          add_to_row(w.dense.data<float>()[column * kPanelRows + row], x.data<float>() + column * tokens,
                     std::span(expected).subspan(row * tokens, tokens), kernels().fused);
        }
      }
      kernels().skip[vectors - 1](open, x.data<float>(), sums.data<float>(), {});
      EXPECT_EQ(contents(sums, kPanelRows * tokens), expected) << tokens << " tokens, " << w.columns << " columns";
    }
  }
}

TEST_P(MicroKernel, GatherAddsEachRowsStepsInOrder) {
  constexpr int kRows = 40;
  constexpr std::int64_t kPlaces = 300;
  constexpr int kSlots = (5 + 1 + 0 + 9) * kGroupRows;
  std::vector<RowGroup> groups = {{{}, 0, 5}, {{}, 0, 1}, {{}, 1, 0}, {{}, 2, 9}};
  std::mt19937 random;
  std::vector<std::uint16_t> rows(kRows);
  std::iota(rows.begin(), rows.end(), 0);
  for (RowGroup& group : groups) {
    std::ranges::shuffle(rows, random);
    std::copy_n(rows.begin(), kGroupRows, group.rows.begin());
  }
  const FencedArray places(DType::u16, kSlots);
  std::generate_n(places.data<std::uint16_t>(), kSlots, [&] { return random() % kPlaces; });
  const FencedArray values = random_array(dtype(), kSlots, kValuePadding);

  for (int vectors = 0; vectors <= kernels().gather_vectors; ++vectors) {
    const std::int64_t tokens = std::max(vectors * kernels().lanes, 1);
    const FencedArray x = random_array(DType::f32, 3 * kPlaces * tokens);
    const FencedArray sums = random_array(DType::f32, kRows * tokens);
    std::vector<float> expected = contents(sums, kRows * tokens);
    for (int slot = 0; const RowGroup& group : groups) {
      for (unsigned i = 0; i < group.steps * kGroupRows; ++i, ++slot) {
        add_to_row(static_cast<float>(values.get(slot)),
                   x.data<float>() + (group.chunk * kPlaces + places.data<std::uint16_t>()[slot]) * tokens,
                   std::span(expected).subspan(group.rows[i % kGroupRows] * tokens, tokens), kernels().fused);
      }
    }
    const GatherKernel kernel = vectors == 0 ? kernels().gather_one_token : kernels().gather[vectors - 1];
    kernel({groups, kPlaces, places.data<std::uint16_t>(), values.data()}, x.data<float>(), sums.data<float>());
    EXPECT_EQ(contents(sums, kRows * tokens), expected) << tokens << " tokens";
  }
}

/// Every pattern of up to 16 bits. An f32 gets them as its high half.
TEST_P(MicroKernel, WidensEveryBitPattern) {
  const int width = bit_width(dtype());
  const int varied = std::min(width, 16);
  const TestPanel w(dtype(), {~0U});
  const MicroKernels tested = kernels();
  for (std::uint64_t first = 0; first < 1U << varied; first += kPanelRows) {
    for (int row = 0; row < kPanelRows; ++row)
      store_bits(w.values.data(), width, row, (first + row) << (width - varied));
    const float one = 1;
    std::vector<float> sums(kPanelRows);
    tested.stream[0](w.begin(), 1, &one, sums.data());
    OpenPanel open;
    tested.open(w.begin(), 1, open);
    for (int row = 0; row < kPanelRows; ++row) {
      const double expected = w.values.get(row);
      for (const float found : {sums[row], open.values[row]}) {
        ASSERT_TRUE(found == expected || (std::isnan(found) && std::isnan(expected))) << first + row;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, MicroKernel, EveryKernel::all(), EveryKernel::label);

}  // namespace
}  // namespace sievemm::cpu_backend
