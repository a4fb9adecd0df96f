// No honest result may be called wrong or suspect: those of other libraries, and of models of the tensor cores. Each
// case prints its margins: the largest error as a share of the bound past which it would be suspect.
#include <fmt/core.h>

#include <array>
#include <cstring>
#include <iostream>
#include <map>

#include "bench/timing/timer.hpp"
#include "peers/peers.hpp"
#include "sievemm/examine.hpp"
#include "verify/adder_model.hpp"

namespace sievemm::verify_testing {
namespace {

using enum DType;

constexpr std::array<std::int64_t, 7> kDepths{1, 3, 40, 256, 2048, 16384, 65536};

enum class Values : std::uint8_t { either_sign, positive, heavy, heavy_positive, rare };

struct Kind {
  const char* name;
  Values w;
  Values x;
};

constexpr std::array<Kind, 6> kKinds{{{"signed", Values::either_sign, Values::either_sign},
                                      {"positive", Values::positive, Values::positive},
                                      {"heavy", Values::heavy, Values::heavy},
                                      {"heavy_positive", Values::heavy_positive, Values::heavy_positive},
                                      {"after_relu", Values::heavy, Values::heavy_positive},
                                      {"very_sparse", Values::rare, Values::heavy}}};

double draw(Values values, std::mt19937& engine) {
  if (values == Values::heavy || values == Values::heavy_positive) {
    const double value = std::clamp(std::student_t_distribution(2.0)(engine) / 2, -127.0, 127.0);
    return values == Values::heavy ? value : std::abs(value);
  }
  if (values == Values::rare && engine() % 256 != 0) return 0;
  return std::uniform_real_distribution(values == Values::positive ? 0.0 : -1.0, 1.0)(engine);
}

/// Operands with a block of rows for each kind, so that one product serves all kinds.
class Operands {
 public:
  explicit Operands(DType dtype) : dtype_(dtype) {
    constexpr std::int64_t kPool = 1 << 15;  // picking from it is far quicker than drawing and rounding
    for (const Values values :
         {Values::either_sign, Values::positive, Values::heavy, Values::heavy_positive, Values::rare}) {
      const auto scaled = [&](std::mt19937& engine) {
        const double value = draw(values, engine);
        return std::clamp(dtype == s8 ? std::nearbyint(64 * value) : value, -127.0, 127.0);
      };
      pools_[values] = drawn(dtype, {kPool}, scaled, 1);
    }
  }

  /// Every `step`th of the first k columns is filled.
  Tensor make(Values Kind::* side, const Shape& shape, std::int64_t k, int step) {
    Tensor tensor = zeros(dtype_, shape);
    const std::int64_t bytes = bit_width(dtype_) / 8;
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      const Tensor& pool = pools_.at(kKinds.at(row * kKinds.size() / shape[0]).*side);
      for (std::int64_t column = 0; column < k; column += step) {
        std::memcpy(tensor.as<char>() + (row * shape[1] + column) * bytes,
                    pool.as<char>() + engine_() % pool.shape[0] * bytes, bytes);
      }
    }
    return tensor;
  }

 private:
  DType dtype_;
  std::map<Values, Tensor> pools_;
  std::mt19937 engine_;
};

/// A kind's share of the rows, and with `columns_too` of the columns.
TensorView block_of(const Tensor& tensor, std::int64_t kind, bool columns_too = false) {
  const std::int64_t rows = tensor.shape[0] / std::ssize(kKinds);
  const std::int64_t columns = columns_too ? tensor.shape[1] / std::ssize(kKinds) : tensor.shape[1];
  const std::int64_t first = kind * (rows * tensor.shape[1] + (columns_too ? columns : 0));
  return {tensor.as<char>() + byte_size(tensor.dtype, first), tensor.dtype, {rows, columns}, tensor.strides};
}

/// Results by the names of their kernels.
using Results = std::map<std::string, Tensor>;

class Margins {
 public:
  /// A result may need `shortcut`, which the diagnosis must then name.
  Margins(std::string title, Precision precision, std::optional<Cause> shortcut = {})
      : title_(std::move(title)), precision_(precision), shortcut_(shortcut) {}

  void expect_ok(const Tensor& w, const Tensor& x, const Results& results, float alpha = 1) {
    std::string line = fmt::format("{}, k = {}:", title_, w.shape[1]);
    for (std::int64_t kind = 0; kind < std::ssize(kKinds); ++kind) {
      const Examiner examiner(block_of(w, kind), block_of(x, kind), {.alpha = alpha},
                              {.precision = precision_, .device = cpu(), .threads = 1});
      const Reference reference(block_of(w, kind), block_of(x, kind), {.alpha = alpha},
                                {.precision = precision_, .device = cpu(), .threads = 1});
      double margin = 0;
      std::string shortcut;
      for (const auto& [kernel, all] : results) {
        const TensorView y = block_of(all, kind, true);
        margin = std::max(margin, examiner.measure(y).share_of_usual);
        const std::optional<Diagnosis> diagnosis = examiner.diagnose(y);
        if (!diagnosis) {
          const Verification first_look = reference.judge(y);  // all that the benchmark asks
          EXPECT_TRUE(first_look.ok()) << kernel << ", " << kKinds.at(kind).name << ": " << first_look.explanation;
          continue;
        }
        shortcut = fmt::format("({})", name(diagnosis->cause));
        EXPECT_TRUE(diagnosis->cause == shortcut_) << kernel << ", " << kKinds.at(kind).name << ": "
                                                   << examiner.judge(y).explanation << ' ' << diagnosis->explanation;
      }
      line += fmt::format(" {}={:.2g}{}", kKinds.at(kind).name, margin, shortcut);
    }
    std::cout << line << '\n';
  }

 private:
  std::string title_;
  Precision precision_;
  std::optional<Cause> shortcut_;
};

struct PeerCase {
  std::string library;
  bench::Types types;
};

std::string name_of(const PeerCase& subject) {
  const bench::Types& types = subject.types;
  return fmt::format("{}_{}{}_to_{}", subject.library, types.operands_name(),
                     types.precision == Precision::fast_accumulation ? "_fast" : "", name(types.output));
}

Results results_of(const bench::Peer& peer, const bench::Problem& problem, const Tensor& w, const Tensor& x) {
  Results results;
  for (const bench::Method& method : peer.methods(problem, w, x, {})) {
    const Tensor y = empty(problem.types.output, {problem.n, problem.m}, x.device);
    bench::poison(y);
    method.run(method.weights.data, x.data, y.data, nullptr);
    results[method.kernel] = copy_to(y, cpu());
  }
  return results;
}

class HonestPeer : public ::testing::TestWithParam<PeerCase> {
 protected:
  void SetUp() override {
    const std::string& library = GetParam().library;
    if (const std::string why = why_unusable(device()); !why.empty()) GTEST_SKIP() << why;
    try {
      if (library == "openblas") peer = peers::open_openblas(1);
      if (library == "cublaslt") peer = peers::open_cublaslt(device());
      if (library == "cusparselt") peer = peers::open_cusparselt(device());
    } catch (const SystemError& error) {
      GTEST_SKIP() << error.what();
    }
  }

  static Device device() { return GetParam().library == "openblas" ? cpu() : cuda(); }

  std::shared_ptr<const bench::Peer> peer;
};

TEST_P(HonestPeer, EveryKernelIsOk) {
  const bench::Types& types = GetParam().types;
  const bool unpromoted = bench::is_fp8(types.operands) && peer->may_accumulate_fast();
  // cuBLASLt's heuristics are free to add split sums in Y itself, and cuSPARSELt scales every sum in f32.
  std::optional<Cause> shortcut;
  if (GetParam().library == "cublaslt") shortcut = Cause::rounded_partials;
  if (GetParam().library == "cusparselt") shortcut = Cause::sums_through_f32;
  Margins margins(name_of(GetParam()), unpromoted ? Precision::fast_accumulation : types.precision, shortcut);
  Operands operands(types.operands);
  for (const std::int64_t k : kDepths) {
    const bench::Problem problem = peer->nearest({96, k, 96, types});
    const Tensor w = operands.make(&Kind::w, {problem.m, problem.k}, k, peer->takes() == bench::Takes::pattern ? 2 : 1);
    const Tensor x = operands.make(&Kind::x, {problem.n, problem.k}, k, 1);
    margins.expect_ok(w, x, results_of(*peer, problem, copy_to(w, device()), copy_to(x, device())), problem.alpha());
  }
}

std::vector<PeerCase> gpu_cases() {
  std::vector<PeerCase> cases;
  for (const char* library : {"cublaslt", "cusparselt"}) {
    for (const bench::Types& types :
         {bench::Types{f16, f16}, {bf16, bf16}, {f32, f32, Precision::tf32}, {e4m3, f32}, {e4m3, bf16}, {s8, s32}}) {
      cases.push_back({library, types});
    }
  }
  for (const bench::Types& types :
       {bench::Types{f16, f32}, {bf16, f32}, {f32, f32}, {e4m3, f32, Precision::fast_accumulation}}) {
    cases.push_back({"cublaslt", types});
  }
  cases.push_back({"cusparselt", {e5m2, f32}});  // cuBLASLt takes e5m2 for one operand only
  cases.push_back({"cusparselt", {s8, s8}});
  return cases;
}

const auto kCaseName = [](const auto& instance) { return name_of(instance.param); };
INSTANTIATE_TEST_SUITE_P(Cpu, HonestPeer, ::testing::Values(PeerCase{"openblas", {f32, f32}}), kCaseName);
INSTANTIATE_TEST_SUITE_P(Gpu, HonestPeer, ::testing::ValuesIn(gpu_cases()), kCaseName);

struct ModelCase {
  std::string name;
  DType dtype;
  Precision precision;
  AdderModel model;
};

std::string name_of(const ModelCase& subject) { return subject.name; }

using HonestModel = ::testing::TestWithParam<ModelCase>;

TEST_P(HonestModel, WholeAndSplitSumsAreOk) {
  const ModelCase& subject = GetParam();
  Margins margins(subject.name, subject.precision);
  Operands operands(subject.dtype);
  for (const std::int64_t k : kDepths) {
    const std::int64_t side = std::ssize(kKinds) * (k > 2048 ? 3 : 12);
    const Shape shape{side, k + k % subject.model.column_step};
    const Tensor w = operands.make(&Kind::w, shape, k, subject.model.column_step);
    const Tensor x = operands.make(&Kind::x, shape, k, 1);
    Results results{{"whole", subject.model(w, x)}};
    if (subject.model.moved_after == 0 && k >= 2048) {
      AdderModel split = subject.model;
      split.moved_after = static_cast<int>(k / 8 / split.products);
      results["split"] = split(w, x);
    }
    margins.expect_ok(w, x, results);
  }
}

INSTANTIATE_TEST_SUITE_P(, HonestModel,
                         ::testing::Values(ModelCase{"hopper_f16", f16, Precision::standard, dense(kHopper16)},
                                           ModelCase{"ampere_bf16", bf16, Precision::standard, dense(kAmpere16)},
                                           ModelCase{"tf32", f32, Precision::tf32, dense(kHopperTf32)},
                                           ModelCase{"e4m3", e4m3, Precision::standard, dense(kFp8)},
                                           ModelCase{"e4m3_fast", e4m3, Precision::fast_accumulation, dense(kFastFp8)},
                                           ModelCase{"sparse_e4m3_fast", e4m3, Precision::fast_accumulation, kFastFp8},
                                           ModelCase{"sparse_e5m2_fast", e5m2, Precision::fast_accumulation, kFastFp8}),
                         kCaseName);

}  // namespace
}  // namespace sievemm::verify_testing
