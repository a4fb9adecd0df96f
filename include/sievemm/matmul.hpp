#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "sievemm/bare.hpp"
#include "sievemm/epilogue.hpp"
#include "sievemm/tensor.hpp"
#include "sievemm/weight.hpp"

namespace sievemm {

/// The part of a product that one thread block takes: m runs along W's rows, n along the tokens.
struct TileShape {
  int m = 0;
  int n = 0;
  int k = 0;

  friend constexpr bool operator==(TileShape, TileShape) = default;
};

struct PlanOptions {
  std::int64_t tokens = 1;            ///< the most that a run may bring to one matrix
  int threads = 0;                    ///< on the CPU; 0 follows OpenMP
  std::optional<DType> x_dtype = {};  ///< by default operand_type() of W's; e4m3 and e5m2 may be mixed

  // The planner chooses what is left unset. The CPU ignores these, but refuses a shape that a GPU would: see tiles.hpp.
  std::optional<TileShape> block = {};
  std::optional<TileShape> warp = {};         ///< a warp's part of the block; naming it selects the sm80 kernel
  std::optional<TileShape> instruction = {};  ///< the sm80 kernel's tensor-core instruction
  std::optional<int> stages = {};             ///< tiles of X in flight
  std::optional<int> split_k = {};            ///< the parts that each sum along k is cut into
  /// Lets a launch load its weights while the kernel before it in the stream still runs.
  bool overlap_launches = true;
};

/// Scratch memory on the Weight's device, aligned to 16 bytes. Its contents don't matter, before a run or after.
struct Workspace {
  void* data = nullptr;
  std::size_t bytes = 0;
};

/// The terms of the operation in epilogue.hpp. Tensors are on the Weight's device, with any strides. With a batch of
/// matrices, what is [m] may also be [batch, m].
struct RunOptions {
  Factor alpha = 1;                ///< one value
  Factor w_scale = 1;              ///< one value, or [m]
  Factor x_scale = 1;              ///< one value, or one for each token: X's shape without its last dimension
  Factor beta = Factor::absent();  ///< one value, or [m]
  /// Y's shape, in any type that a Y can have. It may be Y itself. It needs a beta, and is not read if that is 0.
  std::optional<TensorView> c = {};
  std::optional<TensorView> bias = {};  ///< [m], in f16, bf16 or f32
  Activation activation = Activation::none;
  Factor out_scale = 1;  ///< one value
  std::optional<Clamp> clamp = {};
  Workspace workspace = {};  ///< without one, a GPU run takes its own from a pool, in stream order
  /// W's even rows are gates and its odd ones ups, so Y has m / 2 columns. C and the other terms keep all m.
  bool gated = false;
  std::optional<TensorView> bare = {};  ///< the buffer that holds W, for a Plan of a BareWeight and no other
};

/// A kernel chosen, compiled and loaded for one Weight and token count. It is immutable, and serves any number of
/// threads and streams at once.
class Plan {
 public:
  Plan(const Weight& weight, const PlanOptions& options);
  /// For any bare buffer of such weights. A run sees every change to it that was queued before in its stream.
  Plan(const BareWeight& weight, const PlanOptions& options);

  /// The operation in epilogue.hpp, from X[..., k] to Y[..., m]. With a batch of matrices, their first dimension is the
  /// batch. X has the planned type, and Y one of output_types(); both are on the Weight's device, with any strides. The
  /// same inputs give the same bits. On a GPU it only queues work: it never compiles or synchronises, so a CUDA graph
  /// can capture it.
  void run(const TensorView& x, const MutableTensorView& y, const RunOptions& options = {},
           Stream stream = nullptr) const;

  std::size_t workspace_bytes() const;
  /// The one of Weight::layouts() that it runs: the faster for its tokens, or the one that has tiles if a shape is
  /// named.
  Layout layout() const;
  /// The kernel and its config, in words fit for a report.
  std::string kernel() const;

 private:
  friend struct PlanCache;
  friend struct BoundedRelu;
  struct State;
  std::shared_ptr<const State> state_;
};

/// The count that matmul() plans for: 1, 2, 4 ... 64, then multiples of 32 up to 256, then four to each doubling. That
/// keeps the plans few however batches vary, and each close enough to choose blocks of the right width.
std::int64_t rounded_tokens(std::int64_t tokens);

/// Plan::run with a plan that the Weight keeps: the first call with these rounded_tokens() plans, the rest only run.
void matmul(const Weight& weight, const TensorView& x, const MutableTensorView& y, const RunOptions& options = {},
            Stream stream = nullptr);

/// The most matrices in a grouped product.
inline constexpr std::int64_t kMaxGroups = 4096;

/// Each matrix of a batch multiplies its own tokens, as the experts of a mixture do. X is [tokens, k], sorted by
/// matrix, and `ends` is s32 [batch]: where each matrix's tokens end. Rows of Y past the last end are not written.
///
/// On a GPU the dense, 2:4 and bitmap layouts take one launch, which reads `ends` itself, so a CUDA graph can replay it
/// with others. There an end counts as at least the one before it, and at most X's tokens. The CPU refuses such ends.
void grouped_matmul(const Weight& weight, const TensorView& x, const TensorView& ends, const MutableTensorView& y,
                    const RunOptions& options = {}, Stream stream = nullptr);

}  // namespace sievemm
