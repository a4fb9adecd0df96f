#include "cuda/layouts/gather/tile_packer.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "core/arithmetic.hpp"
#include "cuda/layouts/gather/squares.hpp"

namespace sievemm::gpu::gather_packer {
namespace {

using namespace kernels::gather;
using kernels::u16;
using kernels::u32;

struct Field {
  u32 lane;
  u32 word;
  u32 shift;

  void set(Step& step, u32 value) const { step.words[lane][word] |= value << shift; }
  u32 get(const Step& step) const { return step.words[lane][word] >> shift; }
};

// Item `i` of a warp's track `track`.
Field value_field(u32 track, u32 i) { return {track * 4 + i % 8 / 2, i / 8, i % 2 * 16}; }
Field position_field(u32 track, u32 i) {
  const u32 multiply = multiply_of(track, i % 8 / 2);
  return {i / 8 * 16 + track % 2 * 8 + i % 8, 2 + multiply / 2, multiply % 2 * kPositionBits};
}
Field slot_field(u32 track, u32 token) { return {token * 4 + track / 2, 2 + track % 2, kSlotShift}; }

/// Walks a tile's segments in row order: along each track in turn.
class Cursor {
 public:
  explicit Cursor(const TileSpan& tile) : first_(tile.first_step), end_(first_ + tile.steps), step_(first_) {}

  u32 track() const { return track_; }
  u32 warp_track() const { return track_ % kWarpTracks; }
  u32 step() const { return step_; }
  bool ends_track() const { return step_ + kWarps >= end_; }
  bool is_done() const { return track_ == kTracks || step_ >= end_; }

  void advance() { step_ = ends_track() ? first_ + ++track_ / kWarpTracks : step_ + kWarps; }

 private:
  u32 first_;
  u32 end_;
  u32 step_;
  u32 track_ = 0;
};

/// The part of a stretch that lies in one track.
struct Piece {
  std::span<const GatherRows::Entry> entries;
  u32 first_step;
  u32 segments;
};

/// Each track's, from its last to its first.
using Pieces = std::array<std::vector<Piece>, kTracks>;

/// Lays the stretches along the tracks, and marks where each sum ends.
Carries lay_out(const TileSpan& tile, std::span<const Stretch> stretches, Step* steps, Pieces& pieces) {
  Carries carries{};
  Cursor cursor(tile);
  for (const Stretch& stretch : stretches) {
    const u32 row_slot = kTracks + stretch.row;
    const u32 first_track = cursor.track();
    u32 first_carry = 0;
    std::span entries = stretch.entries;
    for (u32 left = stretch.segments(); left > 0; cursor.advance()) {
      Piece piece{{}, cursor.step(), 1};
      for (; piece.segments < left && !cursor.ends_track(); cursor.advance()) ++piece.segments;
      // The pieces share the padding, which is what lets each avoid a bank.
      piece.entries = entries.first(ceil_div(std::ssize(entries) * piece.segments, left));
      entries = entries.subspan(piece.entries.size());
      left -= piece.segments;
      pieces[cursor.track()].push_back(piece);

      const bool is_carried = cursor.track() != first_track;
      if (is_carried) {
        if (first_carry == 0) first_carry = cursor.track();
        carries.of_track[first_carry] = {static_cast<u16>(row_slot),
                                         static_cast<u16>(cursor.track() - first_carry + 1)};
      }
      for (u32 token = 0; token < kPlaneTokens; ++token) {
        slot_field(cursor.warp_track(), token).set(steps[cursor.step()], is_carried ? cursor.track() : row_slot);
      }
    }
  }
  for (std::vector<Piece>& of_track : pieces) std::ranges::reverse(of_track);
  return carries;
}

/// A segment of each of a warp's even tracks, or of each of its odd ones.
void put_segments(Step& step, u32 parity, SquareDealer& dealer) {
  for (u32 square = 0; square < kSegment / 2; ++square) {
    const SquareDealer::Square items = dealer.deal();
    for (u32 i = 0; i < 2 * SquareDealer::kTracks; ++i) {
      const u32 track = i / 2 * 2 + parity;
      const u32 pair = (square - multiply_of(track, 0)) % kMultiplies;
      const u32 place = square / kMultiplies * 8 + pair * 2 + i % 2;
      value_field(track, place).set(step, items[i / 2][i % 2].bits);
      position_field(track, place).set(step, items[i / 2][i % 2].position);
    }
  }
}

}  // namespace

Carries pack_tile(const TileSpan& tile, std::span<const Stretch> stretches, Step* steps) {
  Pieces pieces;
  const Carries carries = lay_out(tile, stretches, steps, pieces);
  std::array<SquareDealer, 2> dealers;  // of the even tracks and of the odd
  for (u32 warp = 0; warp < kWarps; ++warp) {
    for (u32 step = tile.first_step + warp; step < tile.first_step + tile.steps; step += kWarps) {
      for (u32 track = 0; track < kWarpTracks; ++track) {
        std::vector<Piece>& waiting = pieces[warp * kWarpTracks + track];
        if (waiting.empty() || waiting.back().first_step != step) continue;
        dealers[track % 2].load(track / 2, waiting.back().entries, tile.first_column, waiting.back().segments);
        waiting.pop_back();
      }
      for (const u32 parity : {0U, 1U}) put_segments(steps[step], parity, dealers[parity]);
    }
  }
  return carries;
}

void expand_tile(const TileSpan& tile, const Step* steps, std::uint16_t* band, std::int64_t pitch) {
  std::vector<Item> pending;
  std::int64_t row = 0;  // a carry belongs to the last row that was named
  for (Cursor cursor(tile); !cursor.is_done(); cursor.advance()) {
    const Step& step = steps[cursor.step()];
    const u32 track = cursor.warp_track();
    for (u32 i = 0; i < kSegment; ++i) {
      const Item item{static_cast<u16>(position_field(track, i).get(step) % kPositions),
                      static_cast<u16>(value_field(track, i).get(step))};
      if (item.bits != 0) pending.push_back(item);
    }
    const u32 slot = slot_field(track, 0).get(step);
    if (slot == 0) continue;
    if (slot >= kTracks) row = slot - kTracks;
    for (const Item item : pending) band[row * pitch + tile.first_column + column_at(item.position)] = item.bits;
    pending.clear();
  }
}

}  // namespace sievemm::gpu::gather_packer
