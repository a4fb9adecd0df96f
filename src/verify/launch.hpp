// What the verifier's kernels and their launcher agree on.
#pragma once

#include "verify/tally.hpp"

namespace sievemm::verifier {

constexpr const char* kKernelHeader = "verify/reference.cuh";
constexpr const char* kSumKernel = "sievemm::verifier::sum_products";
constexpr const char* kJudgeKernel = "sievemm::verifier::judge_outputs";

constexpr int kThreads = 256;
constexpr int kTileSide = 64;  // tokens, and rows of W
constexpr int kTileDepth = 32;

/// Sums a panel of W's rows for all tokens, with one block for each tile of outputs.
struct SumArguments {
  Rows w;  ///< the panel
  Rows x;
  Index rows;  ///< in the panel
  Index tokens;
  Index m;
  Index k;
  Sums* sums;       ///< [tokens][m], from the panel's first row on
  float* nonzeros;  ///< of each row in the panel
  IntegerSizes* sizes;
};

struct JudgeArguments {
  Rule rule;
  Rows y;
  Index outputs;
  Tally* tallies;  ///< one a block
  Facts* sample;   ///< [sample_size(outputs)]
};

}  // namespace sievemm::verifier
