#include <array>
#include <string_view>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "core/text.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/shared_library.hpp"
#include "peers/cublaslt_api.hpp"
#include "peers/cuda_types.hpp"
#include "peers/peers.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::peers {
namespace {

constexpr int kChoices = 6;
constexpr std::uint64_t kWorkspaceBytes = 64 << 20;

using bench::Order;
using lt::library;
using Owned = std::shared_ptr<void>;

std::vector<std::string> candidates() {
  if (std::string chosen = environment("SIEVEMM_CUBLASLT"); !chosen.empty()) return {chosen};
  return toolkit_candidates("libcublasLt", SIEVEMM_CUBLASLT_HINT);
}

lt::Functions load() {
  try {
    lt::Functions functions;
    const SharedLibrary first_that_fits(candidates(), [&](const SharedLibrary& file) {
#define SIEVEMM_BIND(result, function, ...) file.bind(functions.function, #function);
      SIEVEMM_CUBLASLT_FUNCTIONS(SIEVEMM_BIND)
#undef SIEVEMM_BIND
      const auto cuda = static_cast<int>(functions.cublasLtGetVersion() / 10000);
      if (!gpu::driver_serves(cuda)) fail("{} needs a driver for CUDA {}", file.path(), cuda);
    });
    return functions;
  } catch (const SystemError& error) {
    fail("cuBLASLt is missing ({}). Install the CUDA toolkit, or set SIEVEMM_CUBLASLT to the path of libcublasLt.so.",
         error.what());
  }
}

void check(lt::Status status, std::string_view action) {
  if (status != lt::kSuccess) fail("cuBLASLt could not {}: {}.", action, library().cublasLtGetStatusString(status));
}

template <class Create, class... Arguments>
Owned make(Create create, lt::Status (*destroy)(lt::Handle), Arguments... arguments) {
  lt::Handle handle = nullptr;
  check(create(&handle, arguments...), "set itself up");
  return {handle, destroy};
}

/// cuBLASLt is column-major, so it sees a row-major matrix as its transpose.
Owned describe(DType dtype, std::int64_t rows, std::int64_t columns, Order order, std::int64_t batch) {
  if (order == Order::row_major) std::swap(rows, columns);
  Owned layout = make(library().cublasLtMatrixLayoutCreate, library().cublasLtMatrixLayoutDestroy, cuda_type(dtype),
                      rows, columns, rows);
  if (batch == 1) return layout;
  const auto set = [&](int attribute, const auto& value) {
    check(library().cublasLtMatrixLayoutSetAttribute(layout.get(), attribute, &value, sizeof value), "take a batch");
  };
  set(lt::kBatchCount, static_cast<std::int32_t>(batch));
  set(lt::kBatchStride, rows * columns);
  return layout;
}

/// A · Bᵀ, where each has k columns.
Owned describe(const bench::Types& types, Order a, Order b) {
  const bool integer = types.operands == DType::s8;
  const int float_sums = types.precision == Precision::tf32 ? lt::kComputeTf32 : lt::kComputeF32;
  Owned description = make(library().cublasLtMatmulDescCreate, library().cublasLtMatmulDescDestroy,
                           integer ? lt::kComputeS32 : float_sums, cuda_type(integer ? DType::s32 : DType::f32));
  const auto set = [&](int attribute, const auto& value, std::string_view action) {
    check(library().cublasLtMatmulDescSetAttribute(description.get(), attribute, &value, sizeof value), action);
  };
  if (a == Order::row_major) set(lt::kOperationOnA, lt::kTranspose, "transpose an operand");
  if (b == Order::column_major) set(lt::kOperationOnB, lt::kTranspose, "transpose an operand");
  if (types.precision == Precision::fast_accumulation) set(lt::kFastAccumulation, std::int8_t{1}, "accumulate fast");
  return description;
}

/// A row-major Y is the column-major W·Xᵀ, and a column-major one X·Wᵀ.
struct Operation {
  Operation(const bench::Problem& problem, Tensor addend)
      : w_is_a(problem.terms.y == Order::row_major), c(std::move(addend)) {
    const auto& [m, k, n, types, terms] = problem;
    alpha = scalar_bits(terms.alpha, types.operands == DType::s8);
    beta = scalar_bits(terms.beta, types.operands == DType::s8);
    description = w_is_a ? describe(types, terms.w, terms.x) : describe(types, terms.x, terms.w);
    a = describe(types.operands, m, k, terms.w, terms.batch);
    b = describe(types.operands, n, k, terms.x, terms.batch);
    if (!w_is_a) std::swap(a, b);
    y = describe(types.output, n, m, terms.y, terms.batch);
  }

  bool w_is_a;
  Tensor c;
  std::int32_t alpha = 0;
  std::int32_t beta = 0;
  Owned description;
  Owned a;
  Owned b;
  Owned y;
};

class CublasLt final : public bench::Peer {
 public:
  explicit CublasLt(Device device)
      : scope_(device),
        handle_(make(library().cublasLtCreate, library().cublasLtDestroy)),
        preference_(make(library().cublasLtMatmulPreferenceCreate, library().cublasLtMatmulPreferenceDestroy)),
        workspace_(empty(DType::u8, {kWorkspaceBytes}, device)) {
    check(library().cublasLtMatmulPreferenceSetAttribute(preference_.get(), lt::kMaxWorkspaceBytes, &kWorkspaceBytes,
                                                         sizeof kWorkspaceBytes),
          "take its workspace");
  }

  std::string name() const override { return "cublaslt"; }

  bench::Problem nearest(const bench::Problem& wanted) const override {
    if (bit_width(wanted.types.operands) > 8)
      return {wanted.m, wanted.k, wanted.n, wanted.types, wanted.terms.in_same_orders()};
    constexpr std::int64_t kStep = 16;
    bench::Types types = wanted.types;
    if (types.operands == DType::s8) types.output = DType::s32;
    if (types.operands == DType::e5m2) types.operands = DType::e4m3;  // it takes e5m2 for one operand only
    if (bench::is_fp8(types.output)) types.output = DType::bf16;
    return {round_up(wanted.m, kStep), round_up(wanted.k, kStep), wanted.n, types, wanted.terms.plainly_stored()};
  }

  std::vector<bench::Method> methods(const bench::Problem& problem, const Tensor& weights, const Tensor& /*x*/,
                                     const Tensor& c) const override {
    const Operation operation(problem, c);
    std::array<lt::Choice, kChoices> choices;
    int found = 0;
    check(library().cublasLtMatmulAlgoGetHeuristic(handle_.get(), operation.description.get(), operation.a.get(),
                                                   operation.b.get(), operation.y.get(), operation.y.get(),
                                                   preference_.get(), kChoices, choices.data(), &found),
          "choose a kernel");
    const std::size_t version = library().cublasLtGetVersion();
    std::vector<bench::Method> result;
    for (int i = 0; i < found; ++i) {
      if (choices[i].status != lt::kSuccess) continue;
      result.push_back({fmt::format("cuBLASLt {}.{}.{}, choice {} of {}", version / 10000, version / 100 % 100,
                                    version % 100, i + 1, found),
                        weights,
                        [this, operation, choice = choices[i]](const void* w, const void* x, void* y, Stream stream) {
                          multiply(operation, choice.algorithm, w, x, y, stream);
                        }});
    }
    if (result.empty()) fail("cuBLASLt has no kernel for these sizes and types.");
    return result;
  }

 private:
  void multiply(const Operation& operation, const lt::Algorithm& algorithm, const void* w, const void* x, void* y,
                Stream stream) const {
    const auto [a, b] = operation.w_is_a ? std::pair(w, x) : std::pair(x, w);
    const void* c = operation.c.data != nullptr ? operation.c.data : y;
    check(library().cublasLtMatmul(handle_.get(), operation.description.get(), &operation.alpha, a, operation.a.get(),
                                   b, operation.b.get(), &operation.beta, c, operation.y.get(), y, operation.y.get(),
                                   &algorithm, workspace_.data, kWorkspaceBytes, stream),
          "multiply");
  }

  gpu::DeviceScope scope_;  // cuBLASLt works on the thread's current GPU
  Owned handle_;
  Owned preference_;
  Tensor workspace_;
};

}  // namespace

const lt::Functions& lt::library() {
  static const Functions functions = load();
  return functions;
}

std::shared_ptr<const bench::Peer> open_cublaslt(Device device) { return std::make_shared<CublasLt>(device); }

}  // namespace sievemm::peers
