// Holds the verifier's bounds to the tensor cores: to models of them, and to a GPU's sparse instructions, whose
// rounding these tests measure and print.
#include <cstdio>

#include "verify/adder_probe.hpp"

namespace sievemm::verify_testing {
namespace {

struct AdderCase {
  std::string name;
  DType w_dtype;
  DType x_dtype;
  Precision precision;
  int places;                            ///< the stored products of an instruction
  std::optional<AdderModel> model = {};  ///< without one, the GPU multiplies
};

std::vector<AdderCase> sparse_models() {
  return {{"f16", DType::f16, DType::f16, Precision::standard, 16, kHopper16},
          {"bf16", DType::bf16, DType::bf16, Precision::standard, 16, kHopper16},
          {"tf32", DType::f32, DType::f32, Precision::tf32, 8, kHopperTf32},
          {"e4m3", DType::e4m3, DType::e4m3, Precision::standard, 32, kFp8},
          {"e5m2", DType::e5m2, DType::e5m2, Precision::standard, 32, kFp8},
          {"e4m3_e5m2", DType::e4m3, DType::e5m2, Precision::standard, 32, kFp8},
          {"e4m3_fast", DType::e4m3, DType::e4m3, Precision::fast_accumulation, 32, kFastFp8}};
}

std::vector<AdderCase> other_models() {
  return {{"ampere_f16", DType::f16, DType::f16, Precision::standard, 16, kAmpere16},
          {"dense_ampere_f16", DType::f16, DType::f16, Precision::standard, 16, dense(kAmpere16)},
          {"dense_e4m3", DType::e4m3, DType::e4m3, Precision::standard, 32, dense(kFp8)},
          {"dense_e4m3_fast", DType::e4m3, DType::e4m3, Precision::fast_accumulation, 32, dense(kFastFp8)}};
}

std::vector<AdderCase> sparse_instructions() {
  std::vector<AdderCase> cases = sparse_models();
  for (AdderCase& each : cases) each.model.reset();
  return cases;
}

class Adder : public ::testing::TestWithParam<AdderCase> {
 protected:
  void SetUp() override {
    if (GetParam().model) return;
    if (const std::string why = why_unusable(cuda()); !why.empty()) GTEST_SKIP() << why;
    const std::string why = why_unsupported(cuda(), GetParam().w_dtype, Layout::two_of_four, GetParam().precision);
    if (!why.empty()) GTEST_SKIP() << why;
  }

  void TearDown() override {
    if (!line_.empty())
      std::printf("%s %s:%s\n", GetParam().model ? "model" : "gpu", GetParam().name.c_str(), line_.c_str());
  }

  void report(const std::string& key, const std::string& value) {
    RecordProperty(key, value);
    line_ += " " + key + "=" + value;
  }

  void report_log2(const std::string& key, double value) {
    report(key, ::testing::PrintToString(static_cast<float>(std::round(10 * std::log2(value)) / 10)));
  }

  static Tensor multiply(const Tensor& w, const Tensor& x) {
    const AdderCase& subject = GetParam();
    if (subject.model) return (*subject.model)(w, x);
    const Weight weight(w, {.device = cuda(), .layout = Layout::two_of_four, .precision = subject.precision});
    const Tensor x_there = copy_to(x, cuda());
    const Tensor y = empty(DType::f32, {x.shape[0], w.shape[0]}, cuda());
    Plan(weight, {.tokens = x.shape[0], .x_dtype = x.dtype, .split_k = 1}).run(x_there, y);
    return copy_to(y, cpu());
  }

  static Verification judged(const Tensor& w, const Tensor& x, const Tensor& y) {
    return verify(w, x, y, {}, {.precision = GetParam().precision, .device = cpu(), .threads = 1});
  }

  /// Every row that it multiplies must stay inside the bound.
  AdderProbe probe() {
    const auto multiply_and_judge = [this](const Tensor& w, const Tensor& x) {
      Tensor y = multiply(w, x);
      const Verification result = judged(w, x, y);
      EXPECT_NE(result.verdict, Verdict::wrong) << result.explanation;
      if (!result.exact) share_of_bound_ = std::max(share_of_bound_, result.max_error / result.worst->bound);
      return y;
    };
    return {multiply_and_judge, GetParam().w_dtype, GetParam().x_dtype, GetParam().places};
  }

  /// The largest share of its bound that a probe's error came to since the last call.
  double take_share_of_bound() { return std::exchange(share_of_bound_, 0); }

  /// Random operands must be ok. Reports the worst error, over the mean of Σ|x·w|.
  template <class Draw>
  void multiply_random(const std::string& kind, const Draw& draw) {
    const AdderCase& subject = GetParam();
    for (const std::int64_t k : {64, 256, 4096, 28672}) {
      const Tensor w = drawn(subject.w_dtype, {k > 256 ? 8 : 64, k}, draw, 1);
      const Tensor x = drawn(subject.x_dtype, {8, k}, draw, 2);
      if (!subject.model || subject.model->column_step == 2) {
        for (std::int64_t i = 1, size = w.size(); i < size; i += 2) set(w, i, 0);
      }
      const Verification result = judged(w, x, multiply(w, x));
      EXPECT_TRUE(result.ok()) << kind << ": " << result.explanation;
      double magnitudes = 0;
      for (std::int64_t i = 0; i < 8 * k; ++i) magnitudes += std::abs(get(w, i) * get(x, i)) / 8;
      report_log2(kind + "_" + std::to_string(k), result.max_error / magnitudes);
    }
  }

 private:
  std::string line_;
  double share_of_bound_ = 0;
};

void expect_figures_of(const AdderModel& model, const AdderCase& subject, AdderProbe::Figures found) {
  const int step = model.products * model.column_step / 2;
  EXPECT_EQ(found["aligned_bits"], std::to_string(model.aligned_bits));
  EXPECT_EQ(found["aligned_bits_below_sum"], std::to_string(model.aligned_bits));
  const int subnormal_bits = std::min(model.operand_bits, element_format(subject.w_dtype).fraction_bits);
  EXPECT_EQ(found["aligned_bits_below_subnormal"], std::to_string(model.aligned_bits - subnormal_bits));
  EXPECT_EQ(found["result_bits"], std::to_string(model.result_bits));
  EXPECT_EQ(found["products_a_step"], std::to_string(step));
  for (const char* key : {"alignment", "result"}) EXPECT_EQ(found[key], "truncated") << key;
  for (const char* key : {"subnormal_w", "subnormal_x"}) EXPECT_EQ(found[key], "kept") << key;
  if (model.result_bits < 23) {
    const int run = model.moved_after * step / subject.places;
    EXPECT_EQ(found["instructions_a_run"], run > 0 ? std::to_string(run) : "all");
  }
  if (model.operand_bits < 23) {
    for (const char* key : {"low_bits_of_w", "low_bits_of_x"}) EXPECT_EQ(found[key], "truncated") << key;
  }
}

TEST_P(Adder, CraftedRowsShowHowItRounds) {
  const AdderProbe::Figures found = probe().figures();
  for (const auto& [key, value] : found) report(key, value);
  if (GetParam().model) expect_figures_of(*GetParam().model, GetParam(), found);
}

TEST_P(Adder, TheWorstRowsStayInsideTheBound) {
  const int places = GetParam().places;
  for (const int length : {places, 4 * places, 2048, 14336}) {
    probe().multiply_worst_rows(length, length);
    probe().multiply_worst_rows(length, 4 * places);
    report_log2("log2_share_of_bound_" + std::to_string(2 * length), take_share_of_bound());
  }
}

TEST_P(Adder, RandomDataIsOk) {
  multiply_random("signed", std::uniform_real_distribution(-1.0, 1.0));
  multiply_random("positive", std::uniform_real_distribution(0.0, 1.0));
  const auto heavy = [](std::mt19937& engine) {
    return std::clamp(std::student_t_distribution(2.0)(engine), -448.0, 448.0);
  };
  multiply_random("heavy", heavy);
  multiply_random("heavy_positive", [&](std::mt19937& engine) { return std::abs(heavy(engine)); });
}

TEST(AdderProbe, TellsAnAdderThatRoundsFromOneThatTruncates) {
  const auto in_f32 = [](const Tensor& w, const Tensor& x) { return product(w, x, DType::f32); };
  AdderProbe::Figures found = AdderProbe(in_f32, DType::f32, DType::f32, 8).figures();
  EXPECT_EQ(found["aligned_bits"], "23");
  EXPECT_EQ(found["result"], "rounded");
  EXPECT_EQ(found["products_a_step"], "2");
  EXPECT_EQ(found["low_bits_of_w"], "0.75_gives_0.75_and_-0.75_gives_-0.75");
}

std::string adder_name(const ::testing::TestParamInfo<AdderCase>& info) { return info.param.name; }

INSTANTIATE_TEST_SUITE_P(SparseModel, Adder, ::testing::ValuesIn(sparse_models()), adder_name);
INSTANTIATE_TEST_SUITE_P(OtherModel, Adder, ::testing::ValuesIn(other_models()), adder_name);
INSTANTIATE_TEST_SUITE_P(Gpu, Adder, ::testing::ValuesIn(sparse_instructions()), adder_name);

}  // namespace
}  // namespace sievemm::verify_testing
