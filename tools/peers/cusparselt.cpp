#include <string_view>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "cuda/runtime/driver.hpp"
#include "peers/cuda_types.hpp"
#include "peers/cusparselt_api.hpp"
#include "peers/peers.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::peers {
namespace {

namespace lt = sparse_lt;
using lt::library;
using Owned = std::shared_ptr<lt::Opaque>;

/// It says what a plan needs only after the search, which already runs in this memory. So there is plenty.
constexpr std::int64_t kWorkspaceBytes = std::int64_t{2} << 30;
constexpr std::uint32_t kAlignment = 16;
// Both sizes of a matrix must be multiples of this many bits.
constexpr int kDenseStepBits = 128;
constexpr int kStructuredStepBits = 256;

void check(lt::Status status, std::string_view action) {
  if (status == lt::kSuccess) return;
  fail("cuSPARSELt could not {}: {}.", action, library().cusparseLtGetErrorString(status));
}

template <class Init>
Owned make(std::string_view action, lt::Status (*destroy)(const lt::Opaque*), Init init) {
  const auto memory = std::make_shared<lt::Opaque>();
  check(init(memory.get()), action);
  return {memory.get(), [memory, destroy](const lt::Opaque* made) { destroy(made); }};
}

/// A product and the choice of a kernel for it. W is the structured operand A, so D is Yᵀ: Y's memory, taken as
/// column-major.
class Selection {
 public:
  Selection(const lt::Opaque* handle, const bench::Problem& problem) : handle_(handle), problem_(problem) {
    const lt::Functions& call = library();
    const int operands = cuda_type(problem.types.operands);
    w_ = make("describe W", call.cusparseLtMatDescriptorDestroy, [&](lt::Opaque* w) {
      return call.cusparseLtStructuredDescriptorInit(handle, w, problem.m, problem.k, problem.k, kAlignment, operands,
                                                     lt::kRowMajor, lt::kHalfZeros);
    });
    x_ = make("describe X", call.cusparseLtMatDescriptorDestroy, [&](lt::Opaque* x) {
      return call.cusparseLtDenseDescriptorInit(handle, x, problem.n, problem.k, problem.k, kAlignment, operands,
                                                lt::kRowMajor);
    });
    y_ = make("describe Y", call.cusparseLtMatDescriptorDestroy, [&](lt::Opaque* y) {
      return call.cusparseLtDenseDescriptorInit(handle, y, problem.m, problem.n, problem.m, kAlignment,
                                                cuda_type(problem.types.output), lt::kColumnMajor);
    });
    set_batch(w_, problem.m * problem.k);
    set_batch(x_, problem.n * problem.k);
    set_batch(y_, problem.n * problem.m);
    const int sums = problem.types.operands == DType::s8 ? lt::kComputeS32 : lt::kComputeF32;
    check(call.cusparseLtMatmulDescriptorInit(handle, product_.get(), lt::kAsStored, lt::kTransposed, w_.get(),
                                              x_.get(), y_.get(), y_.get(), sums),
          "describe the product");
    selection_ = make("choose a kernel", call.cusparseLtMatmulAlgSelectionDestroy, [&](lt::Opaque* selection) {
      return call.cusparseLtMatmulAlgSelectionInit(handle, selection, product_.get(), lt::kDefaultAlgorithm);
    });
  }

  const lt::Opaque* handle() const { return handle_; }
  const bench::Problem& problem() const { return problem_; }

  Owned make_plan() const {
    return make("plan", library().cusparseLtMatmulPlanDestroy, [&](lt::Opaque* plan) {
      return library().cusparseLtMatmulPlanInit(handle_, plan, product_.get(), selection_.get());
    });
  }

  int config() const {
    int id = 0;
    check(library().cusparseLtMatmulAlgGetAttribute(handle_, selection_.get(), lt::kConfigId, &id, sizeof id),
          "name its kernel");
    return id;
  }

 private:
  void set_batch(const Owned& matrix, std::int64_t stride) const {
    const auto count = static_cast<int>(problem_.terms.batch);
    if (count == 1) return;
    const auto set = library().cusparseLtMatDescSetAttribute;
    check(set(handle_, matrix.get(), lt::kBatchCount, &count, sizeof count), "take a batch");
    check(set(handle_, matrix.get(), lt::kBatchStride, &stride, sizeof stride), "take a batch");
  }

  const lt::Opaque* handle_;
  bench::Problem problem_;
  Owned w_;
  Owned x_;
  Owned y_;
  Owned product_ = std::make_shared<lt::Opaque>();
  Owned selection_;
};

/// Version 0.8's kernels read metadata in whole tiles, past the compressed size that it states.
Tensor with_room_after(std::int64_t bytes, std::int64_t columns, Device device) {
  constexpr std::int64_t kLargestTileSide = 512;
  const Tensor room = empty(DType::u8, {bytes + kLargestTileSide * round_up(columns, kLargestTileSide)}, device);
  return Tensor({room.data, DType::u8, {bytes}, device}, room.owner);
}

/// A plan with a compressed W of its own. Hopper's 16-bit kernels read the W that their plan compressed, whichever
/// they are given. With copies of W and one plan, they would find it in L2.
class Plan {
 public:
  Plan(std::shared_ptr<const Selection> selection, Tensor matrix, Tensor c, Tensor workspace)
      : selection_(std::move(selection)),
        handle_(selection_->handle()),
        plan_(selection_->make_plan()),
        alpha_(selection_->problem().alpha()),
        beta_(selection_->problem().terms.beta),
        matrix_(std::move(matrix)),
        c_(std::move(c)),
        workspace_(std::move(workspace)) {
    std::size_t bytes = 0;
    std::size_t scratch_bytes = 0;
    check(library().cusparseLtSpMMACompressedSize(handle_, plan_.get(), &bytes, &scratch_bytes), "size compressed W");
    compressed_ = with_room_after(static_cast<std::int64_t>(bytes), selection_->problem().k, matrix_.device);
    const Tensor scratch = empty(DType::u8, {static_cast<std::int64_t>(scratch_bytes)}, matrix_.device);
    check(
        library().cusparseLtSpMMACompress(handle_, plan_.get(), matrix_.data, compressed_.data, scratch.data, nullptr),
        "compress W");
    synchronize(matrix_.device);
  }

  const Tensor& compressed() const { return compressed_; }
  int config() const { return selection_->config(); }
  std::shared_ptr<const Plan> twin() const { return std::make_shared<Plan>(selection_, matrix_, c_, workspace_); }

  /// Changes the plan, and its selection, to the kernel that cuSPARSELt finds fastest.
  void search(const Tensor& x) {
    const bench::Problem& problem = selection_->problem();
    const Tensor y = empty(problem.types.output, {problem.terms.batch, problem.n, problem.m}, x.device);
    Stream stream = nullptr;
    check(library().cusparseLtMatmulSearch(handle_, plan_.get(), &alpha_, compressed_.data, x.data, &beta_,
                                           c_or(y.data), y.data, workspace_.data, &stream, 1),
          "search its kernels");
    synchronize(x.device);
  }

  void require_workspace() const {
    std::size_t bytes = 0;
    check(library().cusparseLtMatmulGetWorkspace(handle_, plan_.get(), &bytes), "size its workspace");
    if (bytes > kWorkspaceBytes) fail("cuSPARSELt wants {} bytes of workspace, and has {}.", bytes, kWorkspaceBytes);
  }

  void multiply(const void* compressed, const void* x, void* y, Stream stream) const {
    check(library().cusparseLtMatmul(handle_, plan_.get(), &alpha_, compressed, x, &beta_, c_or(y), y, workspace_.data,
                                     &stream, 1),
          "multiply");
  }

 private:
  const void* c_or(const void* y) const { return c_.data != nullptr ? c_.data : y; }

  std::shared_ptr<const Selection> selection_;
  const lt::Opaque* handle_;
  Owned plan_;
  float alpha_;  // a float with s8 too
  float beta_;
  Tensor matrix_;
  Tensor c_;
  Tensor compressed_;
  Tensor workspace_;
};

bench::Method method_of(const std::shared_ptr<const Plan>& plan, const char* which) {
  plan->require_workspace();
  return {fmt::format("cuSPARSELt {}, {} plan, config {}", library().version, which, plan->config()),
          plan->compressed(),
          [plan](const void* compressed, const void* x, void* y, Stream stream) {
            plan->multiply(compressed, x, y, stream);
          },
          [plan, which] { return method_of(plan->twin(), which); }};
}

class CusparseLt final : public bench::Peer {
 public:
  explicit CusparseLt(Device device)
      : scope_(device),
        handle_(make("start", library().cusparseLtDestroy, library().cusparseLtInit)),
        workspace_(empty(DType::u8, {kWorkspaceBytes}, device)) {}

  std::string name() const override { return "cusparselt"; }
  bench::Takes takes() const override { return bench::Takes::pattern; }
  bool may_accumulate_fast() const override { return true; }

  bench::Problem nearest(const bench::Problem& wanted) const override {
    const int bits = bit_width(wanted.types.operands);
    // It has no switch for either shortcut, and always takes f32 as tf32.
    bench::Types types{wanted.types.operands, wanted.types.output, bits == 32 ? Precision::tf32 : Precision::standard};
    if (bits > 8) types.output = types.operands;
    if (types.operands == DType::s8 && types.output == DType::f32) types.output = DType::s32;
    if (bench::is_fp8(types.output)) types.output = DType::bf16;
    const std::int64_t step = kStructuredStepBits / bits;
    const std::int64_t token_step = kDenseStepBits / bits;
    return {round_up(wanted.m, step), round_up(wanted.k, step), round_up(wanted.n, token_step), types,
            wanted.terms.plainly_stored()};
  }

  std::vector<bench::Method> methods(const bench::Problem& problem, const Tensor& w, const Tensor& x,
                                     const Tensor& c) const override {
    const auto fresh_plan = [&] {
      return std::make_shared<Plan>(std::make_shared<Selection>(handle_.get(), problem), w, c, workspace_);
    };
    std::vector result{method_of(fresh_plan(), "default")};
    try {
      const auto plan = fresh_plan();
      plan->search(x);
      result.push_back(method_of(plan, "searched"));
    } catch (const SystemError& error) {
      result.front().kernel += fmt::format(" ({})", error.what());
    }
    return result;
  }

 private:
  gpu::DeviceScope scope_;  // cuSPARSELt works on the thread's current GPU
  Owned handle_;
  Tensor workspace_;
};

}  // namespace

std::shared_ptr<const bench::Peer> open_cusparselt(Device device) { return std::make_shared<CusparseLt>(device); }

}  // namespace sievemm::peers
