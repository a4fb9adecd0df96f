// A dense W in the sm80 kernel.
#pragma once

#include "cuda/device/sm80/matmul.cuh"

namespace sievemm::kernels {

template <Config kConfig>
class Sm80Weights<kConfig, Layout::dense, false> {
  using Unit = UnitFor<kConfig>;

 public:
  __device__ explicit Sm80Weights(const WeightShare& share)
      : loader_(share.w, share.rows, share.top), memory_(share.memory) {}

  __device__ void request(u32 stage, u32 k_tile) const { loader_.request(address_of(stage), k_tile); }
  __device__ void begin(u32 /*k_tile*/) const {}

  __device__ Strip<Unit::kStripWords> load(u32 stage, int strip, int round) const {
    Strip<Unit::kStripWords> w{};
    Unit::load_w(w.words, address_of(stage), strip, round);
    return w;
  }

 private:
  __device__ u32 address_of(u32 stage) const { return memory_ + stage * Sm80Config{kConfig}.w_stage_bytes(); }

  PanelLoader<kConfig, kConfig.rows, true> loader_;
  u32 memory_;
};

}  // namespace sievemm::kernels
