// The experts of a mixture, after its router.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <variant>

#include "sievemm/matmul.hpp"

namespace sievemm {

/// g · sigmoid(alpha · g) · (u + up_shift), where g is the gate up to `limit`, and u the up within ±`limit`. The
/// defaults are gpt-oss's.
struct ClampedSwiglu {
  float limit = 7;
  float alpha = 1.702F;
  float up_shift = 1;
};

/// In f16, bf16 or f32, on the weights' device. Each has a row for each expert, in the order of its W's rows.
struct ExpertBiases {
  std::optional<ConstTensor> gate_up = {};
  std::optional<ConstTensor> down = {};
};

/// For each token, the sum over its experts of share · down(activation(gate) · up). Copies share their weights, and any
/// number of threads and streams may run them at once.
class Experts {
 public:
  using AnyActivation = std::variant<Activation, ClampedSwiglu>;

  /// `gate_up` is [experts, 2 · inner, hidden], with gates and ups in turn. With only `inner` rows it has no gates.
  /// `down` is [experts, hidden, inner]. Both multiply one type, of f16, bf16 and f32.
  Experts(const Weight& gate_up, const Weight& down, AnyActivation activation = Activation::silu,
          ExpertBiases biases = {});

  /// Packs matrices as checkpoints have them: in `gate_up` and its bias, all gates come before all ups.
  static Experts from_weights(std::span<const Matrix> gate_up, std::span<const Matrix> down,
                              const WeightOptions& options = {}, AnyActivation activation = Activation::silu,
                              ExpertBiases biases = {});

  const Weight& gate_up() const;
  const Weight& down() const;
  Experts with_biases(ExpertBiases biases) const;

  /// What a run with so many tokens needs. It also compiles that run's kernels.
  std::size_t workspace_bytes(std::int64_t tokens, std::int64_t top) const;

  /// X and Y are [tokens, hidden] in the weights' type, with rows that have no gaps. `ids` (s32 or s64) and `shares`
  /// (f32 or X's type) are [tokens, top], without gaps. An id of -1 stands for no expert. The CPU refuses any other
  /// that is out of range, and a GPU gives that token NaN. The same inputs give the same bits. A GPU only queues four
  /// launches, where grouped_matmul() would queue one.
  void run(const TensorView& x, const TensorView& ids, const TensorView& shares, const MutableTensorView& y,
           Workspace workspace = {}, Stream stream = nullptr) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
  ExpertBiases biases_;
};

}  // namespace sievemm
