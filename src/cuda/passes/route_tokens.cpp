#include "cuda/passes/route_tokens.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cuda/jit/target.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::gpu {
namespace {

constexpr int kPacketBytes = 16;
constexpr int kSortThreads = 512;
constexpr int kCombineThreads = 128;
/// It needs none. But a kernel with dynamic shared memory leaves the SM set up for the next product's.
constexpr int kCombineSharedBytes = 16;

constexpr int sort_shared_bytes(std::int64_t experts) { return static_cast<int>((2 * experts + kSortThreads) * 4); }

}  // namespace

RouteTokens::RouteTokens(Device device, DType dtype)
    : sort_(device, sources(dtype)[0], sort_shared_bytes(kMaxGroups)),
      combine_(device, sources(dtype)[1], kCombineSharedBytes),
      packet_elements_(kPacketBytes * 8 / bit_width(dtype)),
      multiprocessors_(properties(device).multiprocessors),
      pdl_(target_of(device).is_hopper()) {}

std::vector<KernelSource> RouteTokens::sources(DType dtype) {
  const auto source = [&](const char* kernel) {
    return KernelSource{"cuda/device/passes/route_tokens.cuh",
                        fmt::format("sievemm::kernels::{}<sievemm::kernels::Type::{}>", kernel, name(dtype))};
  };
  return {source("sort_tokens"), source("combine_results")};
}

bool RouteTokens::is_aligned(const Routing& job, const void* rows, std::int64_t pitch) const {
  return job.columns % packet_elements_ == 0 && pitch % packet_elements_ == 0 &&
         reinterpret_cast<std::uintptr_t>(rows) % kPacketBytes == 0;
}

void RouteTokens::sort(const Routing& job, Stream stream) const {
  // With a block on every SM, each gets just one of the product's.
  const LaunchShape shape{.grid = {multiprocessors_, 1, 1},
                          .threads = kSortThreads,
                          .shared_bytes = sort_shared_bytes(job.experts),
                          .pdl = pdl_};
  sort_.launch(shape, stream, job, is_aligned(job, job.x, job.x_pitch));
}

void RouteTokens::combine(const Routing& job, Stream stream) const {
  constexpr std::int64_t kMaxBlocksPerSm = 8;
  const bool aligned = is_aligned(job, job.y, job.y_pitch);
  const std::int64_t across = ceil_div(job.columns / (aligned ? packet_elements_ : 1), kCombineThreads);
  const std::int64_t down = std::min<std::int64_t>(job.tokens, ceil_div(kMaxBlocksPerSm * multiprocessors_, across));
  const LaunchShape shape{
      .grid = {across, down, 1}, .threads = kCombineThreads, .shared_bytes = kCombineSharedBytes, .pdl = pdl_};
  combine_.launch(shape, stream, job, aligned);
}

}  // namespace sievemm::gpu
