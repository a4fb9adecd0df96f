// The Codec of bitmap/codec.hpp for the tiles of tile.hpp.
#pragma once

#include "cuda/layouts/bitmap/codec.hpp"
#include "cuda/layouts/hybrid/tile.hpp"

namespace sievemm::kernels::hybrid {

/// How four weights are parted. Each is a bit in a mask.
class Group {
 public:
  /// A lone stray is taken from this one of the group's two words. Of two strays, each word gives one.
  constexpr Group(const DenseTile<u16>& dense, int row, int group, u32 word) {
    for (int i = 0; i < kGroupColumns; ++i) {
      const u16 weight = dense(row, group * kGroupColumns + i);
      weights_ |= u64{weight} << 16 * i;
      nonzeros_ |= u32{weight != 0} << i;
    }
    kept_ = (word == 0 ? kKeepLast : kKeepFirst) >> 4 * nonzeros_ & 15;
  }

  constexpr u16 weight(u32 index) const { return static_cast<u16>(weights_ >> 16 * index); }
  constexpr u32 metadata() const { return lowest(kept_) | lowest(kept_ & (kept_ - 1)) << 2; }
  constexpr u16 kept(int which) const { return weight(metadata() >> 2 * which & 3); }
  constexpr u32 strays() const { return nonzeros_ & ~kept_; }
  constexpr u32 stray_count() const { return u32{(strays() & 3) != 0} + u32{strays() > 3}; }

 private:
  // Digit n is the two that the nonzeros n keep. Zeros fill up.
  static constexpr u64 kKeepLast = 0x6cccaa9966553333;
  static constexpr u64 kKeepFirst = 0x665c3a9936553333;

  static constexpr u32 lowest(u32 mask) { return 0x12131210U >> 2 * mask & 3; }

  u64 weights_ = 0;
  u32 nonzeros_ = 0;
  u32 kept_ = 0;
};

struct Codec {
  using Word = u16;
  static constexpr u32 kEmptyBytes = tile_bytes(0, 0);
  static constexpr u32 kFullBytes = kFullTileBytes;

  /// The kept nonzeros, and in the high half the strays.
  static constexpr u32 count(const DenseTile<u16>& dense, int thread) {
    u32 count = 0;
    for (int cell = 0; cell < kKept.cells; ++cell) {
      const Group group = group_in(dense, thread, cell, 0);
      count += u32{group.kept(0) != 0} + u32{group.kept(1) != 0} + (group.stray_count() << 16);
    }
    return count;
  }

  static constexpr bitmap::TileSize size_of(const u32* counts) {
    const u32 all = bitmap::sum_of_first(counts, kWarpgroupThreads);
    return {(all & 0xffff) + (all >> 16), tile_bytes(all & 0xffff, steps_before(counts, kWarpgroupWarps))};
  }

  static void write(const DenseTile<u16>& dense, int thread, const u32* counts, u8* tile, u32 bytes) {
    const u32 kept_bytes = kKept.tile_bytes(bitmap::sum_of_first(counts, kWarpgroupThreads) & 0xffff);
    u32 words = 0;  // of each cell, the one that its stray would come from
    for (u32 cell = 0, number = strays_before(counts, thread); cell < kKept.cells; ++cell) {
      words |= number % 2 << cell;
      number += group_in(dense, thread, static_cast<int>(cell), 0).stray_count();
    }
    const auto kept = [&](int row, int column) {
      return Group(dense, row, column / 2, words >> (column / 8 * 2 + row % 2) & 1).kept(column % 2);
    };
    KeptRuns::write(kept, thread, bitmap::sum_of_first(counts, bitmap::run_of_thread(thread)) & 0xffff,
                    reinterpret_cast<u16*>(tile + kKeptOffset), kept_bytes);
    if (thread % kQuadLanes != 0) return;

    // A quad's threads share words of metadata and of owners, so one writes for all.
    const int warp = thread / kWarpThreads;
    const Strip strip{static_cast<u16>(kKeptOffset + kept_bytes + steps_before(counts, warp) * sizeof(Step)),
                      static_cast<u16>(loads_of(counts, warp)), kept_bytes};
    if (thread % kWarpThreads == 0) reinterpret_cast<Strip*>(tile)[warp] = strip;
    for (int own = thread; own < thread + kQuadLanes; ++own) {
      for (u32 cell = 0, number = strays_before(counts, own); cell < kKept.cells; ++cell) {
        const int row = bitmap::row_of(own, static_cast<int>(cell));
        const int index = group_of(own, static_cast<int>(cell));
        const Group group(dense, row, index, number % 2);
        tile[bytes - kMetadataBytes + metadata_byte(row, index)] |= static_cast<u8>(group.metadata() << index % 2 * 4);
        write_strays(group, row, index, number, reinterpret_cast<Step*>(tile + strip.first_step));
        number += group.stray_count();
      }
    }
  }

  template <class Set>
  static void read(const u8* tile, u32 bytes, int thread, Set set) {
    const Strip strip = reinterpret_cast<const Strip*>(tile)[thread / kWarpThreads];
    const auto set_kept = [&](int row, int column, u16 weight) {
      const int group = column / 2;
      const u32 index = tile[bytes - kMetadataBytes + metadata_byte(row, group)] >> column % 4 * 2 & 3;
      for (int i = 0; i < kGroupColumns && column % 2 == 0; ++i) set(row, group * kGroupColumns + i, 0);
      set(row, group * kGroupColumns + static_cast<int>(index), weight);
    };
    KeptRuns::read(reinterpret_cast<const u16*>(tile + kKeptOffset), strip.kept_bytes, thread, set_kept);

    const auto* steps = reinterpret_cast<const Step*>(tile + strip.first_step);
    for (u32 stray = 0; stray < strip.loads * u32{kQuadLanes}; ++stray) {
      const Step& step = steps[stray / Step::kStrays];
      const u32 slot = stray % Step::kStrays;
      const u32 rows = step.owners[thread % kWarpThreads / kQuadLanes] >> 2 * slot & 3;
      const int column = step.columns[slot % kQuadLanes][slot / kQuadLanes] ^ static_cast<int>(slot % kQuadLanes * 2);
      if (rows != 0 && column / kGroupColumns % kQuadLanes == thread % kQuadLanes)
        set(bitmap::row_of(thread, static_cast<int>(rows / 2)), column, step.values[slot]);
    }
  }

 private:
  using KeptRuns = bitmap::Runs<u16, kKept.cells>;

  static constexpr int group_of(int thread, int cell) { return kKept.left_column_of(thread, cell) / 2; }

  static constexpr Group group_in(const DenseTile<u16>& dense, int thread, int cell, u32 word) {
    return {dense, bitmap::row_of(thread, cell), group_of(thread, cell), word};
  }

  /// That has the nibbles of this group and its neighbour.
  static constexpr u32 metadata_byte(int row, int group) {
    return metadata_offset(row / 2 * kQuadLanes + group / 4 % 4, group / 8) + row % 2 * 2 + group % 4 / 2;
  }

  /// A warp's even threads have the even groups. They number their strays together, and so do the odd ones.
  static constexpr u32 strays_of(const u32* counts, int first_thread, int end_thread) {
    u32 strays = 0;
    for (int thread = first_thread; thread < end_thread; thread += 2)
      strays += counts[bitmap::run_of_thread(thread)] >> 16;
    return strays;
  }

  static constexpr u32 strays_before(const u32* counts, int thread) {
    return strays_of(counts, thread / kWarpThreads * kWarpThreads + thread % 2, thread);
  }

  /// Each takes two of either kind.
  static constexpr u32 loads_of(const u32* counts, int warp) {
    const u32 even = strays_of(counts, warp * kWarpThreads, (warp + 1) * kWarpThreads);
    const u32 odd = strays_of(counts, warp * kWarpThreads + 1, (warp + 1) * kWarpThreads);
    return ((even > odd ? even : odd) + 1) / 2;
  }

  static constexpr u32 steps_before(const u32* counts, int warp) {
    u32 steps = 0;
    for (int i = 0; i < warp; ++i) steps += steps_for(loads_of(counts, i));
    return steps;
  }

  /// They get the numbers from `number` on: an even one in the first word, and an odd one in the second.
  static void write_strays(const Group& group, int row, int index, u32 number, Step* steps) {
    for (u32 i = 0; group.strays() >> i != 0; ++i) {
      if ((group.strays() >> i & 1) == 0) continue;
      const u32 column = index * kGroupColumns + i;
      const u32 load = (number % 2 == i / 2 ? number : number + 1) / 2;
      const u32 lane = column / 2 % kQuadLanes;
      const u32 slot = load % 2 * kQuadLanes + lane;
      Step& step = steps[load / 2];
      step.values[slot] = group.weight(i);
      step.owners[row % 16 / 2] |= static_cast<u16>(1U << (2 * slot + row % 2));
      step.columns[lane][load % 2] = static_cast<u8>(column ^ 2 * lane);
    }
  }
};

}  // namespace sievemm::kernels::hybrid
