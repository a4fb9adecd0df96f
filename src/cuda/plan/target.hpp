#pragma once

namespace sievemm::plan {

/// The architecture that a plan is for. By default it is Hopper.
struct Target {
  static constexpr int kOldest = 80;
  static constexpr int kMinSharedBytes = 99 * 1024;
  static constexpr int kReservedSharedBytes = 1024;  ///< that the driver keeps for each block

  int compute_capability = 90;
  int shared_bytes = 227 * 1024;  ///< the most for one block
  int resident_warps = 64;        ///< the most on one SM
  int resident_blocks = 32;       ///< likewise

  /// Blackwell has these two, but not wgmma.
  constexpr bool has_pdl() const { return compute_capability >= 90; }
  constexpr bool has_clusters() const { return compute_capability >= 90; }
  constexpr bool has_wgmma() const { return is_hopper(); }
  constexpr bool is_hopper() const { return compute_capability == 90; }
};

/// For Target::kOldest and later. One that is not listed gets the least that any has.
constexpr Target target_of(int compute_capability) {
  switch (compute_capability) {
    case 80: return {80, 163 * 1024, 64, 32};
    case 87: return {87, 163 * 1024, 48, 16};
    case 89: return {89, Target::kMinSharedBytes, 48, 24};
    case 90:
    case 100:
    case 103: return {compute_capability};
    default: return {compute_capability, Target::kMinSharedBytes, 48, 16};
  }
}

}  // namespace sievemm::plan
