// The packer against a model of the kernel's reader, written from the diagram in cuda/layouts/gather/tile.hpp.
#include "cuda/layouts/gather/packer.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

#include "support/fills.hpp"
#include "support/gather_masks.hpp"

namespace sievemm::testing {
namespace {

using namespace kernels::gather;
using gpu::GatherRows;
using gpu::gather_packer::Packed;
using kernels::u32;

using Terms = std::vector<std::pair<u32, u32>>;  // the column and the bits of each nonzero in a sum
using Slots = std::map<u32, Terms>;

plan::GatherProblem problem_of(const GatherRows& rows, int capability) {
  return {rows.rows(), rows.columns(), rows.nonzeros(), plan::typical_gpu(capability).value()};
}

Packed packed_for(const Matrix& matrix, int wave, u32 max_parts = 1, int capability = 90) {
  const GatherRows rows(matrix);
  return gpu::gather_packer::pack(rows, plan::gather_cuts(problem_of(rows, capability), wave, max_parts));
}

void move_terms(Terms& from, Terms& to) {
  to.insert(to.end(), from.begin(), from.end());
  from.clear();
}

u32 position(const Step& step, u32 track, u32 i) {
  const u32 multiply = (track / 2 + i % 8 / 2) % 4;
  const u32 square = i / 8 * 2 + track % 2;
  return step.words[square * 8 + i % 8][2 + multiply / 2] >> 11 * (multiply % 2) & 2047;
}

void read_track(const Packed& packed, u32 first_step, const Tile& tile, u32 track, Slots& slots,
                std::set<u32>& written) {
  const u32 own = track % 8;
  Terms sum;
  for (u32 s = first_step; s < tile.end_step; ++s) {
    if ((s - first_step) % 16 != track / 8) continue;
    const Step& step = packed.steps.at(s);
    for (u32 i = 0; i < 16; ++i) {
      const u32 bits = step.words[4 * own + i % 8 / 2][i / 8] >> 16 * (i % 2) & 0xffff;
      if (bits != 0) sum.emplace_back(tile.first_column + column_at(position(step, own, i)), bits);
    }
    const u32 slot = step.words[own / 2][2 + own % 2] >> 22;
    for (u32 token = 1; token < 8; ++token) ASSERT_EQ(step.words[4 * token + own / 2][2 + own % 2] >> 22, slot);
    if (slot == 0) continue;
    ASSERT_TRUE(written.insert(slot).second) << "two writers of slot " << slot;
    move_terms(sum, slots[slot]);
  }
  ASSERT_TRUE(sum.empty());
}

void read_tile(const Packed& packed, u32 first_step, u32 index, Slots& slots) {
  std::set<u32> written;
  for (u32 track = 0; track < kTracks; ++track)
    read_track(packed, first_step, packed.tiles.at(index), track, slots, written);
  written.clear();
  for (u32 track = 0; track < kTracks; ++track) {
    const Carry carry = packed.carries.at(index).of_track[track];
    EXPECT_TRUE(carry.tracks == 0 || written.insert(carry.slot).second);
    for (u32 part = track; part < track + carry.tracks; ++part) {
      EXPECT_TRUE(part < kTracks && written.insert(part).second);
      move_terms(slots[part], slots[carry.slot]);
    }
    EXPECT_TRUE(slots[track].empty());
  }
}

std::vector<Terms> read_rows(const Packed& packed, u32 parts) {
  std::vector<Terms> rows;
  for (std::int64_t i = 0; i < packed.outline.bands * parts; ++i) {
    const Share& share = packed.shares.at(packed.outline.first_share(parts) + i);
    if (i % parts == 0) rows.resize(rows.size() + share.rows);
    EXPECT_EQ(share.first_row + share.rows, rows.size());
    EXPECT_EQ(share.first_row % 2, 0);
    EXPECT_LE(share.rows, packed.outline.band_rows);
    Slots slots;
    u32 step = share.first_step;
    for (u32 tile = share.first_tile; tile < share.end_tile; step = packed.tiles[tile++].end_step) {
      read_tile(packed, step, tile, slots);
    }
    EXPECT_EQ(step, share.end_step);
    EXPECT_EQ(share.first.end_step, share.first_tile < share.end_tile ? packed.tiles[share.first_tile].end_step : 0);
    for (u32 row = 0; row < share.rows; ++row) move_terms(slots[kTracks + row], rows.at(share.first_row + row));
  }
  for (Terms& row : rows) std::ranges::sort(row);
  return rows;
}

void expect_same_elements(const Packed& packed, const Tensor& w, u32 max_parts) {
  const auto* elements = w.as<std::uint16_t>();
  const std::int64_t columns = w.shape[1];
  std::vector<Terms> rows(w.shape[0]);
  for (std::int64_t i = 0; i < w.size(); ++i) {
    if (elements[i] != 0) rows[i / columns].emplace_back(i % columns, elements[i]);
  }
  for (u32 parts = 1; parts <= max_parts; parts *= 2) EXPECT_TRUE(read_rows(packed, parts) == rows) << parts;
  for (std::int64_t share = 0; share < packed.outline.bands; ++share) {
    const std::vector band = gpu::gather_packer::expand_band(packed, share, columns);
    EXPECT_TRUE(std::equal(band.begin(), band.end(), elements + packed.shares[share].first_row * columns));
  }
}

TEST(GatherPacker, GivesTheReaderEveryNonzeroOnce) {
  for (const GatherMask& mask : gather_masks()) {
    const Tensor w = tensor_of(DType::f16, mask.m, mask.k, mask.fill);
    for (const auto& [wave, parts, capability] : {std::tuple{66, 2U, 90}, {1, 8U, 90}, {1, 1U, 86}}) {
      SCOPED_TRACE(::testing::Message() << mask.m << "x" << mask.k << " in waves of " << wave);
      const Packed packed = packed_for(w, wave, parts, capability);
      expect_same_elements(packed, w, parts);
      for (const Block block : {kNarrow, kWide, kWideAndAlone}) {
        EXPECT_LE(block.shared_bytes(capability == 90, packed.outline.band_rows),
                  plan::target_of(capability).shared_bytes);
      }
    }
  }
}

TEST(GatherPacker, TakesMoreBandsOnlyWhereTheTallestCannotEvenAMaskOut) {
  constexpr int kRows = 4 * (kSlots - kTracks);
  const Fill even = random_integers(0.1, 1);
  const Fill top_heavy = [&](auto row, auto column) { return row < kRows / 4 ? even(row, column) : 0; };
  EXPECT_EQ(packed_for(tensor_of(DType::f16, kRows, 512, even), 4).outline.bands, 4);
  EXPECT_EQ(packed_for(tensor_of(DType::f16, kRows, 512, top_heavy), 4).outline.bands, 8);
}

TEST(GatherPacker, PutsNearlyEverySquareInEightBanks) {
  for (const double density : {0.01, 0.1}) {
    const Packed packed = packed_for(tensor_of(DType::f16, 896, 2048, random_integers(density, 1)), 1);
    double passes = 0;
    for (const Step& step : packed.steps) {
      for (u32 square = 0; square < 16; ++square) {
        std::array<std::set<u32>, 8> banks;
        for (u32 lane = square % 4 * 8; lane < square % 4 * 8 + 8; ++lane) {
          const u32 place = step.words[lane][2 + square / 8] >> 11 * (square / 4 % 2) & 2047;
          banks[place % 8].insert(place);
        }
        passes += std::ranges::max(banks, {}, &std::set<u32>::size).size();
      }
    }
    EXPECT_LT(passes / (16 * packed.steps.size()), 1.08) << density;
  }
}

// Its sum is joined a track at a time.
TEST(GatherPacker, CarriesARowOverNoMoreTracksThanItHasSegments) {
  const Packed packed = packed_for(tensor_of(DType::f16, 512, 2048, [](auto, auto column) { return column < 48; }), 32);
  for (const Carries& carries : packed.carries) {
    for (const Carry carry : carries.of_track) ASSERT_LE(carry.tracks, 2);
  }
}

TEST(GatherPacker, SharesAnUnevenMaskEvenly) {
  const Packed packed = packed_for(tensor_of(DType::f16, 4096, 2048, uneven_rows()), 16);
  ASSERT_EQ(packed.shares.size(), 16);
  // Each segment and each row costs one. No band passes the mean by more than a full row.
  const std::size_t mean = (packed.steps.size() * kWarpTracks + 4096) / 16;
  for (const Share& share : packed.shares) {
    EXPECT_LE((share.end_step - share.first_step) * kWarpTracks + share.rows, mean + 2048 / kSegment);
  }
}

TEST(GatherPacker, TakesLittleMoreThanFourBytesForEachNonzero) {
  const Tensor w = tensor_of(DType::f16, 512, 4096, random_integers(0.1, 1));
  EXPECT_LT(packed_for(w, 8, 2).steps.size() * sizeof(Step), 4.25 * GatherRows(w).nonzeros());
}

TEST(GatherPacker, TakesTheBytesThatAutoEstimates) {
  for (const int capability : {80, 90}) {
    // A tile of a step or two is rounded up by more or less than the mean.
    for (const auto& [density, tolerance] : {std::pair{0.002, 0.1}, {0.01, 0.02}, {0.05, 0.01}, {0.3, 0.01}}) {
      const Tensor w = tensor_of(DType::f16, 1024, 4096, random_integers(density, 1));
      const GatherRows rows(w);
      const plan::GatherProblem problem = problem_of(rows, capability);
      const std::vector copies = plan::gather_copies(problem, {});
      double bytes = 0;
      for (const plan::GatherCuts& cuts : copies) {
        const Packed packed = gpu::gather_packer::pack(rows, cuts);
        bytes += packed.steps.size() * sizeof(Step) + packed.carries.size() * sizeof(Carries) +
                 packed.shares.size() * sizeof(Share);
      }
      EXPECT_NEAR(plan::gather_bytes(problem, copies), bytes, tolerance * bytes) << density << " on sm_" << capability;
    }
  }
}

TEST(GatherPacker, SpreadsEvenlySpacedColumnsOverAllBanks) {
  for (u32 spacing = 4; spacing <= kPositions / 8; spacing *= 2) {
    std::set<u32> banks;
    for (u32 column = 0; column < 8 * spacing; column += spacing) banks.insert(position_of(column) % 8);
    EXPECT_EQ(banks.size(), 8) << spacing;
  }
}

TEST(GatherPacker, NeverExpandsASparseForm) {
  constexpr std::int64_t kRows = 20'000;
  constexpr std::int64_t kSpacing = 100'000;
  const Tensor offsets = zeros(DType::s64, {kRows});
  const Tensor columns = zeros(DType::u32, {kRows});
  const Tensor values = zeros(DType::f16, {kRows});
  std::vector<Terms> rows;
  for (u32 row = 0; row < kRows; ++row) {
    offsets.as<std::int64_t>()[row] = row;
    columns.as<u32>()[row] = (row - row % 100) * kSpacing + row % 100;
    values.as<std::uint16_t>()[row] = 1 + row;
    rows.push_back({{columns.as<u32>()[row], 1 + row}});
  }
  EXPECT_TRUE(read_rows(packed_for({kRows, kRows * kSpacing, CsrForm{offsets, columns, values}}, 14, 8), 8) == rows);
}

}  // namespace
}  // namespace sievemm::testing
