#include <algorithm>
#include <cstdlib>
#include <limits>
#include <string>
#include <vector>

#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "cuda/runtime/shared_library.hpp"
#include "peers/openblas_api.hpp"
#include "peers/peers.hpp"

namespace sievemm::peers {
namespace {

constexpr const char* kCoreType = "OPENBLAS_CORETYPE";

/// OpenBLAS picks its kernels by the processor's model, and may run old ones on a model that is newer than itself. So
/// they are chosen here by the processor's features. Null leaves the choice to OpenBLAS.
const char* best_core_type() {
#ifdef __x86_64__
  // Later core types add kernels only for bf16.
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) return "SkylakeX";
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return __builtin_cpu_is("amd") ? "Zen" : "Haswell";
  }
#endif
  return nullptr;
}

blas::Functions load(int threads) {
  // OpenBLAS takes 128 MiB for each thread, and tries for ever if it can't have them. The rest is for stacks and code.
  require_threads(threads, 192 << 20);
  // It reads these as it loads.
  setenv("OPENBLAS_NUM_THREADS", std::to_string(threads).c_str(), 1);
  if (best_core_type() != nullptr && environment(kCoreType).empty()) setenv(kCoreType, best_core_type(), 1);
  try {
    const std::string chosen = environment("SIEVEMM_OPENBLAS");
    const SharedLibrary file({chosen.empty() ? "libopenblas.so.0" : chosen});
    blas::Functions functions;
    file.bind(functions.cblas_sgemm, "cblas_sgemm");
    file.bind(functions.cblas_sgemv, "cblas_sgemv");
    file.bind(functions.openblas_set_num_threads, "openblas_set_num_threads");
    file.bind(functions.openblas_get_corename, "openblas_get_corename");
    return functions;
  } catch (const SystemError& error) {
    fail(
        "OpenBLAS is missing ({}). Install it (Debian: libopenblas0), or set SIEVEMM_OPENBLAS to the path of "
        "libopenblas.so.",
        error.what());
  }
}

class OpenBlas final : public bench::Peer {
 public:
  explicit OpenBlas(int threads) : library_(load(threads)) {
    library_.openblas_set_num_threads(threads);
    // A first product makes it take its memory now, before the operands do.
    constexpr int kSide = 256;
    const std::vector<float> zeros(std::size_t{kSide} * kSide);
    std::vector<float> y = zeros;
    library_.cblas_sgemm(blas::kRowMajor, blas::kAsStored, blas::kAsStored, kSide, kSide, kSide, 1, zeros.data(), kSide,
                         zeros.data(), kSide, 0, y.data(), kSide);
  }

  std::string name() const override { return "openblas"; }

  bench::Problem nearest(const bench::Problem& wanted) const override {
    return {wanted.m, wanted.k, wanted.n, {DType::f32, DType::f32}, wanted.terms.in_same_orders()};
  }

  std::vector<bench::Method> methods(const bench::Problem& problem, const Tensor& weights, const Tensor& /*x*/,
                                     const Tensor& c) const override {
    if (const std::int64_t size = std::max({problem.m, problem.k, problem.n}); size > std::numeric_limits<int>::max()) {
      fail("OpenBLAS takes sizes below 2^31, and one is {}.", size);
    }
    const auto run = [this, problem, c](const void* w, const void* x, void* y, Stream /*stream*/) {
      const auto& [m, k, n, types, terms] = problem;
      // BLAS adds to Y, so Y starts as C.
      if (terms.beta != 0) std::copy_n(c.as<float>(), c.size(), static_cast<float*>(y));
      for (std::int64_t i = 0; i < terms.batch; ++i) {
        multiply({static_cast<const float*>(w) + i * m * k, static_cast<int>(m), terms.w},
                 {static_cast<const float*>(x) + i * n * k, static_cast<int>(n), terms.x}, static_cast<int>(k), terms,
                 static_cast<float*>(y) + i * n * m);
      }
    };
    return {{fmt::format("f32 {} for {}", problem.n == 1 ? "sgemv" : "sgemm", core_type()), weights, run}};
  }

 private:
  /// A variable left over in a shell can halve the peer's speed, so each row says when it is not the best one.
  std::string core_type() const {
    std::string name = library_.openblas_get_corename();
    const char* best = best_core_type();
    if (best == nullptr || lower_case(environment(kCoreType)) == lower_case(best)) return name;
    return fmt::format("{} (set by {}, in place of {})", name, kCoreType, best);
  }

  /// W or X, with k columns.
  struct Operand {
    const float* data;
    int rows;
    bench::Order order;

    bool by_rows() const { return order == bench::Order::row_major; }
    int pitch(int k) const { return by_rows() ? k : rows; }
  };

  void multiply(const Operand& w, const Operand& x, int k, const bench::Terms& terms, float* y) const {
    using namespace blas;
    if (x.rows == 1) {
      // Some versions multiply y by a beta of 0, which would keep the NaN that it is poisoned with.
      if (terms.beta == 0) std::fill_n(y, w.rows, 0.0F);
      library_.cblas_sgemv(kRowMajor, w.by_rows() ? kAsStored : kTransposed, w.by_rows() ? w.rows : k, w.pitch(k),
                           terms.alpha, w.data, w.pitch(k), x.data, 1, terms.beta == 0 ? 1 : terms.beta, y, 1);
      return;
    }
    // A column-major Y is a row-major W·Xᵀ.
    const auto& [left, right] = terms.y == bench::Order::row_major ? std::pair(x, w) : std::pair(w, x);
    library_.cblas_sgemm(kRowMajor, left.by_rows() ? kAsStored : kTransposed, right.by_rows() ? kTransposed : kAsStored,
                         left.rows, right.rows, k, terms.alpha, left.data, left.pitch(k), right.data, right.pitch(k),
                         terms.beta, y, right.rows);
  }

  blas::Functions library_;
};

}  // namespace

std::shared_ptr<const bench::Peer> open_openblas(int threads) { return std::make_shared<OpenBlas>(threads); }

}  // namespace sievemm::peers
