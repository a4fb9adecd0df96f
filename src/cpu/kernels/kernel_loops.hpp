// The micro-kernels, written once over an instruction set's vector operations. An `Isa` has:
//
//     Vector, kLanes, kFused
//     Words                  as many unsigned lanes
//     kSumVectors            how many registers may hold sums
//     load(floats), store(floats, vector), broadcast(float), multiply_add(a, b, sum)
//     count(mask)            its set bits
//     expand(mask, values)   the mask's kLanes bits say which lanes take the next values; the rest are 0
//     widen(values)          the same, with every bit set
//     gather(floats, places) lane i takes floats[places[i]]
//     int4(words, nibble)    lane i takes that nibble of words[i], less 8
//     look_up(table, words)  lane i takes table[words[i] % 16], of a table whose second half is the first negated
//                            unless there are 16 lanes
//
// The including file defines SIEVEMM_TARGET, the attribute that lets a function use those instructions. A compiler
// flag would not do: it would also reach shared inline functions, whose one linked copy every processor runs.
#pragma once

#include <algorithm>
#include <utility>

#include "cpu/elements.hpp"
#include "cpu/kernels/code_loops.hpp"
#include "cpu/kernels/column_loops.hpp"
#include "cpu/kernels/row_loops.hpp"

namespace sievemm::cpu_backend {
namespace {

template <class Isa, class Element, int... Token, int... SkipVector, int... GatherVector>
MicroKernels instantiate(std::integer_sequence<int, Token...> /*tokens - 1*/,
                         std::integer_sequence<int, SkipVector...> /*vectors - 1*/,
                         std::integer_sequence<int, GatherVector...> /*vectors - 1*/) {
  return {.lanes = Isa::kLanes,
          .fused = Isa::kFused,
          .tile_tokens = sizeof...(Token),
          .stream = {stream_kernel<Isa, PackedColumns<Isa, Element>, Token + 1>...},
          .expand = {expand_kernel<Isa, Element, Token + 1>...},
          .dense = {dense_kernel<Isa, Token + 1>...},
          .pair = pair_kernel<Isa, PackedColumns<Isa, Element>>,
          .open = open_kernel<Isa, Element>,
          .skip = {skip_kernel<Isa, SkipVector + 1>...},
          .gather_vectors = sizeof...(GatherVector),
          .gather = {gather_kernel<Isa, Element, GatherVector + 1>...},
          .gather_one_token = gather_one_token_kernel<Isa, Element>,
          .widen = widen_kernel<Isa, Element>,
          .for_codes = code_kernels<Isa>};
}

template <class Isa>
MicroKernels micro_kernels(DType dtype) {
  constexpr int kTileTokens = Isa::kSumVectors * Isa::kLanes / kPanelRows;
  constexpr int kGatherTokens = 32;  // more would push a chunk of X out of the L1 cache
  constexpr int kGatherVectors = std::min(kMaxGatherVectors, kGatherTokens / Isa::kLanes);
  return with_element_type(dtype, []<class Element>(Element) {
    return instantiate<Isa, Element>(std::make_integer_sequence<int, kTileTokens>{},
                                     std::make_integer_sequence<int, kMaxSkipVectors>{},
                                     std::make_integer_sequence<int, kGatherVectors>{});
  });
}

}  // namespace
}  // namespace sievemm::cpu_backend
