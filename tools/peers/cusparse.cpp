// cuSPARSE computes Yᵀ[m,n] = W[m,k] · Xᵀ[k,n], so our row-major X and Y are column-major to it.
#include <array>
#include <string_view>

#include "core/fail.hpp"
#include "cuda/runtime/driver.hpp"
#include "peers/csr_block.hpp"
#include "peers/cuda_types.hpp"
#include "peers/cusparse_api.hpp"
#include "peers/peers.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::peers {
namespace {

using bench::Order;
using sparse::library;
using Owned = std::shared_ptr<void>;

void check(sparse::Status status, std::string_view action) {
  if (status != sparse::kSuccess) fail("cuSPARSE could not {}: {}.", action, library().cusparseGetErrorString(status));
}

template <class Create, class... Arguments>
Owned make(Create create, sparse::Status (*destroy)(sparse::Handle), Arguments... arguments) {
  sparse::Handle handle = nullptr;
  check(create(&handle, arguments...), "set itself up");
  return {handle, destroy};
}

struct Algorithm {
  const char* name;
  int number;
  bool is_for_vector = false;
  Order order = Order::row_major;  ///< of X and Y
};

constexpr std::array kAlgorithms{
    Algorithm{"SpMV CSR_ALG1", sparse::kVectorAlgorithm1, true},
    Algorithm{"SpMV CSR_ALG2", sparse::kVectorAlgorithm2, true},
    Algorithm{"SpMM CSR_ALG1", sparse::kMatrixAlgorithm1},
    Algorithm{"SpMM CSR_ALG2", sparse::kMatrixAlgorithm2},
    Algorithm{"SpMM CSR_ALG3", sparse::kMatrixAlgorithm3},
    Algorithm{"SpMM CSR_ALG1", sparse::kMatrixAlgorithm1, false, Order::column_major},
    Algorithm{"SpMM CSR_ALG2", sparse::kMatrixAlgorithm2, false, Order::column_major},
    Algorithm{"SpMM CSR_ALG3", sparse::kMatrixAlgorithm3, false, Order::column_major},
};

/// What all the copies of W share.
struct Task {
  sparse::Handle handle;
  bench::Problem problem;
  Algorithm algorithm;
  CsrBlock parts;
  Tensor x;  ///< preprocessing wants an X and a Y, whatever they hold
  Tensor y;
};

/// One copy of W, with the buffer that holds what preprocessing found out about it.
class Product {
 public:
  Product(const Task& task, const Tensor& block)
      : task_(task),
        w_(describe_weights(block)),
        x_(describe(task.x, task.problem.k)),
        y_(describe(task.y, task.problem.m)) {
    std::size_t bytes = 0;
    check(call(library().cusparseSpMV_bufferSize, library().cusparseSpMM_bufferSize, &bytes, nullptr),
          "size its buffer");
    buffer_ = empty(DType::u8, {static_cast<std::int64_t>(bytes)}, block.device);
    check(call(library().cusparseSpMV_preprocess, library().cusparseSpMM_preprocess, buffer_.data, nullptr),
          "preprocess W");
  }

  void operator()(const void* /*w*/, const void* x, void* y, Stream stream) const {
    const auto point =
        task_.algorithm.is_for_vector ? library().cusparseDnVecSetValues : library().cusparseDnMatSetValues;
    check(point(x_.get(), x), "take X");
    check(point(y_.get(), y), "take Y");
    check(call(library().cusparseSpMV, library().cusparseSpMM, buffer_.data, stream), "multiply");
  }

 private:
  Owned describe_weights(const Tensor& block) const {
    char* start = block.as<char>();
    return make(library().cusparseCreateCsr, library().cusparseDestroySpMat, task_.problem.m, task_.problem.k,
                task_.parts.entries, start, start + task_.parts.columns, start + task_.parts.values, sparse::kIndex32,
                sparse::kIndex32, sparse::kFromZero, cuda_type(task_.problem.types.operands));
  }

  Owned describe(const Tensor& tokens, std::int64_t features) const {
    const int type = cuda_type(tokens.dtype);
    if (task_.algorithm.is_for_vector) {
      return make(library().cusparseCreateDnVec, library().cusparseDestroyDnVec, features, tokens.data, type);
    }
    const bool by_rows = task_.algorithm.order == Order::column_major;
    const std::int64_t n = task_.problem.n;
    return make(library().cusparseCreateDnMat, library().cusparseDestroyDnMat, features, n, by_rows ? n : features,
                tokens.data, type, by_rows ? sparse::kRowMajor : sparse::kColumnMajor);
  }

  /// The three steps of each routine differ only in their last argument.
  template <class ForVector, class ForMatrix, class Last>
  sparse::Status call(ForVector for_vector, ForMatrix for_matrix, Last last, Stream stream) const {
    check(library().cusparseSetStream(task_.handle, stream), "take a stream");
    const bool integer = task_.y.dtype == DType::s32;
    const std::int32_t alpha = scalar_bits(task_.problem.alpha(), integer);
    const std::int32_t beta = 0;
    const int sums = cuda_type(integer ? DType::s32 : DType::f32);
    const int algorithm = task_.algorithm.number;
    return task_.algorithm.is_for_vector ? for_vector(task_.handle, sparse::kAsStored, &alpha, w_.get(), x_.get(),
                                                      &beta, y_.get(), sums, algorithm, last)
                                         : for_matrix(task_.handle, sparse::kAsStored, sparse::kAsStored, &alpha,
                                                      w_.get(), x_.get(), &beta, y_.get(), sums, algorithm, last);
  }

  Task task_;
  Owned w_;
  Owned x_;
  Owned y_;
  Tensor buffer_;
};

bench::Method method_of(const Task& task, const Tensor& block) {
  bench::Problem own = task.problem;
  own.types.output = task.y.dtype;
  own.terms.x = own.terms.y = task.algorithm.order;
  return {.kernel = fmt::format("cuSPARSE {}, {}", library().version, task.algorithm.name),
          .weights = block,
          .run = Product(task, block),
          .prepare = [task](const Tensor& copy) { return Product(task, copy); },
          .problem = own};
}

class Cusparse final : public bench::Peer {
 public:
  explicit Cusparse(Device device)
      : device_(device), scope_(device), handle_(make(library().cusparseCreate, library().cusparseDestroy)) {}

  std::string name() const override { return "cusparse"; }
  bench::Takes takes() const override { return bench::Takes::same_mask; }
  Tensor hold(const Matrix& w) const override { return copy_to(csr_block(w), device_); }

  bench::Problem nearest(const bench::Problem& wanted) const override {
    bench::Problem problem = wanted;
    bench::Types& types = problem.types;
    problem.terms = wanted.terms.plainly_stored();
    types.precision = Precision::standard;
    if (bench::is_fp8(types.operands)) types.operands = DType::f16;
    if (types.output != DType::f32 && types.output != DType::s32) {
      types.output = types.operands == DType::s8 ? DType::f32 : types.operands;
    }
    return problem;
  }

  std::vector<bench::Method> methods(const bench::Problem& problem, const Tensor& w, const Tensor& x,
                                     const Tensor& /*c*/) const override {
    if (problem.terms.beta != 0 || problem.terms.batch != 1) fail("The benchmark gives cuSPARSE no C and no batch.");
    const CsrBlock parts = CsrBlock::of(w, problem.m);
    std::vector outputs{problem.types.output};
    // An algorithm that adds the parts of a row in Y rounds each of them, so it is right only with a wide Y.
    if (bit_width(problem.types.output) < 32) outputs.push_back(DType::f32);
    std::vector<bench::Method> result;
    std::string objection;
    for (const DType output : outputs) {
      const Tensor y = empty(output, {problem.n, problem.m}, device_);
      for (const Algorithm& algorithm : kAlgorithms) {
        if (algorithm.is_for_vector != (problem.n == 1)) continue;
        try {
          result.push_back(method_of({handle_.get(), problem, algorithm, parts, x, y}, w));
        } catch (const SystemError& error) {
          objection = error.what();  // not every algorithm takes every type and order
        }
      }
    }
    if (result.empty()) throw SystemError(objection);
    return result;
  }

 private:
  Device device_;
  gpu::DeviceScope scope_;  // cuSPARSE works on the thread's current GPU
  Owned handle_;
};

}  // namespace

std::shared_ptr<const bench::Peer> open_cusparse(Device device) { return std::make_shared<Cusparse>(device); }

}  // namespace sievemm::peers
