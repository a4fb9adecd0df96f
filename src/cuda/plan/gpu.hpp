#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>

#include "cuda/plan/target.hpp"

namespace sievemm::plan {

/// What a kernel that only reads achieves on an H100.
constexpr double kShareOfPeakBandwidth = 0.94;

/// The share of the SMs that clusters of this many blocks can fill: a cluster must lie within one GPC.
constexpr double cluster_fill(std::int64_t blocks) { return blocks > 2 ? 0.85 : 1; }

/// All that an estimate knows of a GPU.
struct Gpu {
  std::string name;
  Target target;
  int multiprocessors = 0;
  double peak_bytes_per_us = 0;
  std::int64_t memory_bytes = 0;

  std::int64_t sms_for_clusters_of(std::int64_t blocks) const {
    return std::llround(multiprocessors * cluster_fill(blocks));
  }
};

/// A common data-centre GPU of the architecture, by its data sheet.
inline std::optional<Gpu> typical_gpu(int compute_capability) {
  constexpr std::int64_t kGiB = 1 << 30;
  switch (compute_capability) {
    case 80: return Gpu{"A100", target_of(80), 108, 2.039e6, 80 * kGiB};
    case 86: return Gpu{"A10", target_of(86), 72, 0.6e6, 24 * kGiB};
    case 89: return Gpu{"L40S", target_of(89), 142, 0.864e6, 48 * kGiB};
    case 90: return Gpu{"H100", target_of(90), 132, 3.35e6, 80 * kGiB};
    default: return std::nullopt;
  }
}

}  // namespace sievemm::plan
