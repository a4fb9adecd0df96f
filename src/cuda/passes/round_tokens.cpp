#include "cuda/passes/round_tokens.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cuda/jit/target.hpp"

namespace sievemm::gpu {
namespace {

using RoundingJob = kernels::RoundTokensArguments;

/// A word for each warp. As dynamic memory it also leaves the SM set up for the product's.
constexpr int kRoundingSharedBytes = RoundingJob::kThreads / kernels::kWarpThreads * 4;

}  // namespace

RoundTokens::RoundTokens(Device device, DType from, DType to)
    : kernel_(device, source(from, to), kRoundingSharedBytes),
      multiprocessors_(properties(device).multiprocessors),
      pdl_(target_of(device).is_hopper()) {}

KernelSource RoundTokens::source(DType from, DType to) {
  return {"cuda/device/passes/round_tokens.cuh",
          fmt::format("sievemm::kernels::round_tokens<sievemm::kernels::Type::{}, sievemm::kernels::Type::{}>",
                      name(from), name(to))};
}

std::int64_t RoundTokens::scales_offset(std::int64_t tokens, std::int64_t columns) {
  return round_up(tokens * columns, 16);
}

std::int64_t RoundTokens::result_bytes(std::int64_t tokens, std::int64_t columns) {
  return scales_offset(tokens, columns) + 2 * tokens * std::int64_t{sizeof(float)};  // each token's own scale follows
}

void RoundTokens::operator()(const void* x, std::int64_t tokens, std::int64_t columns, Scaling scaling, void* result,
                             Stream stream) const {
  if (tokens == 0) return;
  constexpr std::int64_t kSliceColumns = 1024;  // give each of an SM's four schedulers a warp
  constexpr std::int64_t kMaxBlocksPerSm = 8;
  const std::int64_t slices = std::max<std::int64_t>(1, std::min(multiprocessors_ / tokens, columns / kSliceColumns));
  // With a block on every SM, each gets just one of the product's.
  const LaunchShape shape{.grid = {std::clamp(tokens, multiprocessors_, kMaxBlocksPerSm * multiprocessors_), 1, 1},
                          .threads = RoundingJob::kThreads,
                          .shared_bytes = kRoundingSharedBytes,
                          .pdl = pdl_};
  auto* rounded = static_cast<kernels::u8*>(result);
  RoundingJob job{.x = x,
                  .rounded = rounded,
                  .scales = reinterpret_cast<float*>(rounded + scales_offset(tokens, columns)),
                  .shared_scales = scaling.fixed,
                  .shared_count = scaling.fixed != nullptr ? 1U : 0U,
                  .tokens = static_cast<kernels::u32>(tokens),
                  .columns = static_cast<kernels::u32>(columns),
                  .slices = static_cast<kernels::u32>(slices),
                  .is_aligned = columns % RoundingJob::kPacket == 0 && reinterpret_cast<std::uintptr_t>(x) % 16 == 0};
  if (scaling.by_tensor && tokens > 1) {
    RoundingJob survey = job;
    survey.rounded = nullptr;
    survey.scales += tokens;
    kernel_.launch(shape, stream, survey);
    job.shared_scales = survey.scales;
    job.shared_count = job.tokens;
  }
  kernel_.launch(shape, stream, job);
}

}  // namespace sievemm::gpu
