#include <gmock/gmock.h>

#include "api/on_device.hpp"
#include "core/checksum.hpp"
#include "support/quantized.hpp"

namespace sievemm::testing {
namespace {

class Buffer : public OnDevice {
 protected:
  Tensor buffer_of(const Weight& weight) const {
    Tensor buffer = empty(DType::u8, {weight.buffer_bytes()}, device);
    weight.to_buffer(buffer);
    return buffer;
  }

  /// Through a copy, after the first Weight and the first buffer are gone.
  void expect_same_product(std::optional<Weight> weight, const TensorView& x) const {
    const std::vector<float> y = product(*weight, x);
    const std::vector<float> values = values_of(weight->unpack());
    const auto facts = [](const Weight& one) {
      return std::tuple(one.batch(), one.rows(), one.columns(), one.dtype(), one.layouts(), one.nonzeros(), one.bytes(),
                        one.precision(), one.format());
    };
    const auto before = facts(*weight);
    const Tensor moved = copy_to(buffer_of(*weight), device);
    EXPECT_LT(moved.size(), weight->bytes() * 1.03 + 4096);
    weight.reset();
    const Weight again = Weight::from_buffer(moved);
    EXPECT_EQ(facts(again), before);
    EXPECT_EQ(product(again, x), y);
    EXPECT_EQ(product(again.clone(), x), y);
    EXPECT_EQ(values_of(again.unpack()), values);
  }
};

TEST_P(Buffer, HoldsEveryLayout) {
  const Tensor x = filled(5, 700, random_integers(1, 2));
  for (const Layout layout :
       {Layout::dense, Layout::bitmap, Layout::two_of_four, Layout::gather, Layout::split, Layout::hybrid}) {
    SCOPED_TRACE(name(layout));
    const Fill w = layout == Layout::two_of_four ? two_of_four() : random_integers(0.3, 1);
    expect_same_product(Weight(filled(130, 700, w), {.layout = layout}), x);
    expect_same_product(Weight(filled(3, 0, w), {.layout = layout}), filled(5, 0, w));
  }
}

TEST_P(Buffer, HoldsABatchAPrecisionAndRowsWithGaps) {
  const Tensor w = filled(128, 256, random_integers(0.5, 1), DType::f32);
  const Tensor x = filled(6, 256, random_integers(1, 2), DType::f32);
  expect_same_product(Weight(reshaped(w, {2, 64, 256}), {.precision = Precision::tf32}), reshaped(x, {2, 3, 256}));
  expect_same_product(Weight(reshaped(w, {128, 200}, {256, 1}), {.layout = Layout::dense}),
                      reshaped(x, {6, 200}, {256, 1}));
}

TEST_P(Buffer, HoldsBothLayoutsOfAVerySparseMatrix) {
  const Weight weight(filled(4096, 4096, random_integers(0.03, 1)));
  EXPECT_EQ(weight.layouts().size(), device.is_cuda() ? 2 : 1);
  const Weight again = Weight::from_buffer(buffer_of(weight));
  for (const std::int64_t tokens : {1, 512}) EXPECT_EQ(Plan(again, {tokens}).kernel(), Plan(weight, {tokens}).kernel());
}

TEST_P(Buffer, HoldsQuantisedWeights) {
  const QuantizedCase gptq{WeightFormat::int4, Group::of(128), DType::f16, true, false, true};
  for (const QuantizedCase& test : {gptq, QuantizedCase{WeightFormat::int8, Group::row()}}) {
    const Layout layout = layouts_of(test.format).size() > 2 ? Layout::bitmap : Layout::dense;
    const Matrix w = whole_quantized(test, 130, 2700, DType::f16, codes_for(layout));
    expect_same_product(Weight(w, {.device = device, .layout = layout}), filled(5, 2700, random_integers(1, 2)));
  }
}

TEST_P(Buffer, IsReadWhereItLies) {
  const Tensor x = ones(1, 256);
  const Tensor buffer = buffer_of(Weight(ones(64, 256), {.layout = Layout::bitmap}));
  const Weight weight = Weight::from_buffer(buffer);
  EXPECT_THAT(product(weight, x), ::testing::Each(256));
  copy(buffer_of(Weight(filled(64, 256, groups_of({2, 2, 2, 2})), {.layout = Layout::bitmap})), buffer);
  EXPECT_THAT(product(weight, x), ::testing::Each(512));
  EXPECT_THAT([&] { matmul(weight, x, {buffer.data, DType::f32, {1, 64}, device}); }, is_refused_with("W's buffer"));
}

TEST_P(Buffer, ThatIsShortDamagedOrForeignIsRefused) {
  const Weight weight(ones(64, 256), {.layout = Layout::bitmap});
  const Tensor buffer = buffer_of(weight);
  const auto with_byte_flipped = [&](std::int64_t byte) {
    const Tensor host = copy_to(buffer, cpu());
    host.as<char>()[byte] ^= 1;
    return [changed = copy_to(host, device)] { Weight::from_buffer(changed); };
  };
  EXPECT_THAT(with_byte_flipped(0), is_refused_with("holds no Weight"));
  EXPECT_THAT(with_byte_flipped(8), is_refused_with("another version"));
  EXPECT_THAT(with_byte_flipped(23), is_refused_with("ends before"));
  EXPECT_THAT(with_byte_flipped(50), is_refused_with("damaged"));
  for (const std::int64_t size : {std::int64_t{0}, std::int64_t{40}, buffer.size() / 2}) {
    EXPECT_THAT([&] { Weight::from_buffer(reshaped(buffer, {size})); }, is_refused_with("ends before"));
    EXPECT_THAT([&] { weight.to_buffer(reshaped(buffer, {size})); }, is_refused_with("the Weight needs"));
  }
  const ConstTensor shifted({buffer.as<char>() + 16, DType::u8, {buffer.size() - 16}, device});
  EXPECT_THAT([&] { Weight::from_buffer(shifted); }, is_refused_with("aligned to 64"));
  if (device.is_cuda()) {
    EXPECT_THAT([&] { Weight::from_buffer(copy_to(buffer, cpu())); }, is_refused_with("another kind of device"));
  }
}

INSTANTIATE_TEST_SUITE_P(On, Buffer, OnDevice::both(), OnDevice::label);

// Nothing else would stop a later build from misreading an earlier one's buffer.
TEST(CpuBuffer, ChangesOnlyWithItsRevision) {
  const Tensor w = tensor_of(DType::f16, 70, 300, random_integers(0.3, 1));
  std::string all;
  for (const Weight& weight : {Weight(w, {.layout = Layout::bitmap}), Weight(w, {.layout = Layout::gather}),
                               Weight(quantize(w)), Weight(quantize(w, {WeightFormat::int8}))}) {
    const Tensor buffer = zeros(DType::u8, {weight.buffer_bytes()});
    weight.to_buffer(buffer);
    all.append(buffer.as<char>(), buffer.size());
  }
  EXPECT_EQ(checksum(all.data(), all.size()), 8068034013936433503U)
      << "Raise kBufferRevision, and then put the new checksum here.";
}

}  // namespace
}  // namespace sievemm::testing
