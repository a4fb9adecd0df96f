#include "support/quantized.hpp"

#include <gmock/gmock.h>

#include "cpu/instruction_sets.hpp"
#include "cpu/quantized/multiply.hpp"
#include "io/formats/quantized.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::cpu_backend {
namespace {

using testing::doubles_of;

std::vector<double> product_in_f64(const Matrix& w, const Tensor& x) {
  const std::vector<double> weights = doubles_of(dequantize(w, DType::f64));
  std::vector<double> y;
  for (std::int64_t token = 0; token < x.shape[0]; ++token) {
    for (std::int64_t row = 0; row < w.rows(); ++row) {
      double sum = 0;
      for (std::int64_t k = 0; k < w.columns(); ++k) {
        sum += weights[row * w.columns() + k] * x.as<float>()[token * w.columns() + k];
      }
      y.push_back(sum);
    }
  }
  return y;
}

class CodeKernel : public EveryKernel {
 protected:
  static std::vector<double> product(const Matrix& w, const Tensor& x, int threads = 1) {
    const Tensor y = zeros(DType::f32, {x.shape[0], w.rows()});
    const Product operands{
        .tokens = x.shape[0], .x = {x.data, w.columns(), 1}, .x_dtype = DType::f32, .y = {y.data, w.rows(), 1}};
    multiply_codes(pack_codes(w), operands, std::get<0>(GetParam()), threads);
    return doubles_of(y);
  }
};

TEST_P(CodeKernel, IsExactInEveryFormatAtEveryEdge) {
  for (const testing::QuantizedCase& test : testing::quantized_cases()) {
    for (const auto [m, k, n] : {std::array{1, 1, 1}, {131, 301, 1}, {65, 139, 2}, {33, 257, 14}}) {
      const Matrix w = testing::random_quantized(test, m, k);
      const Tensor x = testing::tensor_of(DType::f32, n, k, testing::random_integers(1, 2, 3));
      ASSERT_EQ(product(w, x), product_in_f64(w, x)) << name(test.format) << " " << name(test.group) << " " << m;
    }
  }
}

TEST_P(CodeKernel, GivesATokenTheSameBitsWhateverIsBesideIt) {
  const Matrix w = testing::random_quantized({.zero_points = true, .shuffled = true}, 200, 700);
  const Tensor x = testing::tensor_of(DType::f32, 5, 700, testing::random_integers(1, 2));
  for (std::int64_t i = 0; i < x.size(); ++i) x.as<float>()[i] /= 7;
  std::vector<double> among_others = product(w, x, 3);
  among_others.resize(200);
  EXPECT_EQ(product(w, Tensor({x.data, x.dtype, {1, 700}}, x.owner)), among_others);
}

INSTANTIATE_TEST_SUITE_P(On, CodeKernel, EveryKernel::all({DType::f32}), EveryKernel::label);

TEST(QuantizedWeight, GivesBackEveryBitOfItsSource) {
  for (const testing::QuantizedCase& test : testing::quantized_cases()) {
    for (const auto [m, k] : {std::array{131, 301}, {1, 1}, {0, 5}, {5, 0}}) {
      if (m == 0 && test.group == Group::matrix()) continue;  // no panel holds a scale that no weight has
      const Matrix w = testing::random_quantized(test, m, k);
      const io::QuantizedPieces given = io::pieces_of(w);
      const io::QuantizedPieces back = io::pieces_of(Weight(w).clone().unpack_quantized());
      ASSERT_EQ(back.description, given.description);
      for (const auto& [suffix, part] : given.tensors) {
        EXPECT_EQ(io::bytes_of(back.tensors.at(suffix)), io::bytes_of(part)) << given.description << suffix;
      }
    }
  }
}

TEST(QuantizedWeight, TakesLittleMoreThanItsCodesAndScales) {
  for (const testing::QuantizedCase& test : testing::quantized_cases()) {
    if (test.shuffled || test.permuted || test.group.columns % kStepColumns != 0) continue;
    const Matrix w = testing::random_quantized(test, 256, 4096);
    std::int64_t bytes = 0;
    for (const auto& [suffix, part] : io::pieces_of(w).tensors) bytes += std::ssize(io::bytes_of(part));
    EXPECT_LE(Weight(w).bytes(), bytes * 103 / 100) << name(test.format);
  }
}

}  // namespace
}  // namespace sievemm::cpu_backend
