// A whole layer of experts, on small integers, where it has one right result.
#include <cmath>

#include "api/on_device.hpp"
#include "core/fail.hpp"
#include "support/exact_grouped.hpp"

namespace sievemm::testing {
namespace {

constexpr std::int64_t kExperts = 37;

class LayerOfExperts : public OnDevice {
 protected:
  struct Layer {
    std::int64_t hidden;
    std::int64_t inner;
    Fill gate_up = random_integers(0.1, 1, 1);  ///< of all experts, one below the other
    Fill down = random_integers(0.2, 2, 1);
    Fill x = random_integers(0.5, 3, 1);
    Fill bias = random_integers(1, 4, 2);
    Fill shares = random_integers(1, 5, 2);
  };

  Experts packed(const Layer& layer, DType dtype, Experts::AnyActivation activation = Activation::relu) const {
    const auto stack = [&](std::int64_t rows, std::int64_t columns, const Fill& fill) {
      return matrices_of(reshaped(filled(kExperts * rows, columns, fill, dtype), {kExperts, rows, columns}));
    };
    return Experts::from_weights(
        stack(2 * layer.inner, layer.hidden, layer.gate_up), stack(layer.hidden, layer.inner, layer.down),
        {.device = device}, activation,
        {filled(kExperts, 2 * layer.inner, layer.bias), filled(kExperts, layer.hidden, layer.bias)});
  }

  template <class Gate>
  static std::vector<float> right_result(const Layer& layer, std::int64_t tokens, std::int64_t top, const Fill& ids,
                                         Gate gate) {
    const Tensor gate_up = tensor_of(DType::f32, kExperts * 2 * layer.inner, layer.hidden, layer.gate_up);
    const Tensor down = tensor_of(DType::f32, kExperts * layer.hidden, layer.inner, layer.down);
    const Tensor x = tensor_of(DType::f32, tokens, layer.hidden, layer.x);
    std::vector<float> y(tokens * layer.hidden);
    std::vector<float> inner(layer.inner);
    for (std::int64_t pair = 0; pair < tokens * top; ++pair) {
      const std::int64_t expert = ids(pair / top, pair % top);
      if (expert < 0) continue;
      const auto sum = [&](const Tensor& w, std::int64_t row, const float* operand) {
        const float* own = w.as<float>() + (expert * w.shape[0] / kExperts + row) * w.shape[1];
        return std::inner_product(own, own + w.shape[1], operand, static_cast<float>(layer.bias(expert, row)));
      };
      const float* token = x.as<float>() + pair / top * layer.hidden;
      for (std::int64_t i = 0; i < layer.inner; ++i)
        inner[i] = gate(sum(gate_up, i, token), sum(gate_up, layer.inner + i, token));
      const auto share = static_cast<float>(layer.shares(pair / top, pair % top));
      for (std::int64_t i = 0; i < layer.hidden; ++i)
        y[pair / top * layer.hidden + i] += share * sum(down, i, inner.data());
    }
    return y;
  }

  std::vector<float> result(const Experts& experts, const Layer& layer, std::int64_t tokens, std::int64_t top,
                            const Fill& ids, DType id_dtype = DType::s32) const {
    const DType dtype = experts.down().dtype();
    const Tensor y = empty(dtype, {tokens, layer.hidden}, device);
    const Tensor scratch = poisoned_bytes(experts.workspace_bytes(tokens, top), device);
    experts.run(filled(tokens, layer.hidden, layer.x, dtype), filled(tokens, top, ids, id_dtype),
                filled(tokens, top, layer.shares, id_dtype == DType::s32 ? dtype : DType::f32), y,
                {scratch.data, static_cast<std::size_t>(scratch.size())});
    return values_of(y);
  }

  static int any_id(std::int64_t token, std::int64_t choice) {
    return static_cast<int>(scramble(token * 64 + choice) % (kExperts + 1)) - 1;
  }
  static float relu_gate(float gate, float up) { return std::max(gate, 0.0F) * up; }
};

TEST_P(LayerOfExperts, IsExactForEveryRouting) {
  const Fill lopsided = [](std::int64_t token, std::int64_t choice) {
    return choice == 0 ? 36 : any_id(token, choice) / 8;
  };
  const Fill nowhere = [](auto, auto) { return -1; };
  for (const Layer& layer : {Layer{136, 48}, Layer{21, 5}}) {
    for (const DType dtype : {DType::f16, DType::f32}) {
      const Experts experts = packed(layer, dtype);
      for (const auto& [tokens, top] : {std::pair(1, 1), {7, 5}, {300, 3}}) {
        for (const Fill& ids : {Fill(any_id), lopsided, nowhere}) {
          EXPECT_EQ(result(experts, layer, tokens, top, ids, top == 5 ? DType::s64 : DType::s32),
                    right_result(layer, tokens, top, ids, relu_gate))
              << layer.hidden << " " << name(dtype) << " " << tokens;
        }
      }
    }
  }
}

TEST_P(LayerOfExperts, SortsMorePairsThanABlockHasThreads) {
  const Layer layer{8, 2};
  EXPECT_EQ(result(packed(layer, DType::f16), layer, 20'000, 4, any_id),
            right_result(layer, 20'000, 4, any_id, relu_gate));
}

TEST_P(LayerOfExperts, ClampsBothHalvesOfASwiglu) {
  const Layer layer{64, 32};
  const auto gate = [](float g, float up) {
    g = std::min(g, 2.0F);
    return g / (1 + std::exp(-1.5F * g)) * (std::clamp(up, -2.0F, 2.0F) + 0.5F);
  };
  EXPECT_THAT(result(packed(layer, DType::f32, ClampedSwiglu{2, 1.5F, 0.5F}), layer, 9, 2, any_id),
              ::testing::Pointwise(::testing::FloatNear(1e-3F), right_result(layer, 9, 2, any_id, gate)));
}

TEST_P(LayerOfExperts, NeverHidesAStrayId) {
  const Layer layer{16, 8};
  const Experts experts = packed(layer, DType::f16);
  for (const int stray : {-2, int{kExperts}, 1 << 30}) {
    const Fill ids = [stray](std::int64_t token, std::int64_t choice) { return token == 1 && choice == 1 ? stray : 3; };
    if (!device.is_cuda()) {
      EXPECT_THAT([&] { result(experts, layer, 3, 2, ids); }, is_refused_with(fmt::format("An id is {}", stray)));
      continue;
    }
    const std::vector<float> y = result(experts, layer, 3, 2, ids);
    const std::vector<float> right = right_result(layer, 3, 2, [](auto, auto) { return 3; }, relu_gate);
    for (std::size_t i = 0; i < y.size(); ++i) EXPECT_TRUE(i / 16 == 1 ? std::isnan(y[i]) : y[i] == right[i]) << i;
  }
}

TEST_P(LayerOfExperts, RefusesWhatDoesNotFit) {
  const Experts experts = packed({16, 8}, DType::f16);
  const Tensor x = ones(3, 16);
  const Tensor ids = ones(3, 2, DType::s32);
  const Tensor y = ones(3, 16);
  EXPECT_THAT([&] { Experts(experts.down(), experts.down()); }, is_refused_with("Is one of them transposed?"));
  EXPECT_THAT([&] { Experts(experts.gate_up(), experts.down(), ClampedSwiglu{-1}); }, is_refused_with("the limit -1"));
  EXPECT_THAT([&] { experts.run(x, ids, ones(3, 1), y); }, is_refused_with("[n, top]"));
  EXPECT_THAT([&] { experts.run(x, ones(3, 2), ones(3, 2), y); }, is_refused_with("s32 or s64"));
  EXPECT_THAT([&] { experts.run(x, ones(2, 3, DType::s32).transposed(), ones(3, 2), y); }, is_refused_with("no gaps"));
  EXPECT_THAT([&] { experts.run(x, ids, ones(3, 2), y, {x.data, 16}); }, is_refused_with("The workspace has 16"));
  EXPECT_THAT([&] { experts.with_biases({.down = ones(2, 16)}).run(x, ids, ones(3, 2), y); },
              is_refused_with("The bias is 2x16"));
}

INSTANTIATE_TEST_SUITE_P(On, LayerOfExperts, OnDevice::both(), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
