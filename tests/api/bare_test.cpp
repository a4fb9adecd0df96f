// 2:4 weights in a bare buffer.
#include <gmock/gmock.h>

#include "api/on_device.hpp"
#include "support/streams.hpp"

namespace sievemm::testing {
namespace {

TEST(BareWeight, ItsSizeFollowsFromTheShape) {
  EXPECT_EQ((BareWeight{DType::f16, {128, 128}}.bytes()), 128 * 128 * 9 / 8);
  EXPECT_EQ((BareWeight{DType::s8, {3, 128, 128}}.bytes()), 3 * 128 * 128 * 5 / 8);
  EXPECT_EQ((BareWeight{.shape = {3, 16, 16}, .is_shared = true}.bytes()), 256 + 512);
}

TEST(BareWeight, RefusesWhatNoBufferHolds) {
  const auto size_of = [](DType dtype, const Shape& shape) { return [=] { return BareWeight{dtype, shape}.bytes(); }; };
  EXPECT_THAT(size_of(DType::e2m1, {64, 64}), is_refused_with("not e2m1"));
  for (const Shape& shape : {Shape{64}, Shape{0, 64}, Shape{64, 1L << 32}, Shape{1 << 21, 1, 1}}) {
    EXPECT_THAT(size_of(DType::f16, shape), is_refused_with("holds [m, k] or [batch, m, k]"));
  }
  EXPECT_THAT(size_of(DType::f16, {1 << 20, 1 << 30, 1 << 30}), is_refused_with("more than any GPU holds"));
  EXPECT_THAT([] { Plan(BareWeight{DType::f32, {64, 64}}, {}); }, is_refused_with("only as tf32"));
  EXPECT_THAT([] { Plan(BareWeight{DType::s8, {64, 1 << 20}}, {}); }, is_refused_with("can overflow"));
  EXPECT_THAT([] { Plan(BareWeight{DType::f16, {64, 64}, cpu()}, {}); }, is_refused_with("are for a GPU"));
  const Tensor w = zeros(DType::f16, {2, 4});
  EXPECT_THAT([&] { matmul(Weight(w), w, zeros(DType::f16, {2, 2}), {.bare = w}); }, is_refused_with("W is a Weight"));
}

class Bare : public OnDevice {
 protected:
  Tensor bare(const TensorView& w, Stream stream = nullptr) const {
    Tensor buffer = poisoned_bytes(BareWeight{w.dtype, w.shape}.bytes(), device);
    pack_bare(w, buffer, stream);
    return buffer;
  }

  std::vector<float> run(const Plan& plan, const TensorView& buffer, const TensorView& x, const Shape& y_shape) const {
    const Tensor y = empty(DType::f32, y_shape, device);
    plan.run(x, y, {.bare = buffer});
    return values_of(y);
  }
};

TEST_P(Bare, OnePlanIsExactOnAnyBufferOfItsShape) {
  for (const auto [dtype, precision] : kSparseTypes) {
    const Plan plan(BareWeight{dtype, {131, 517}, device, precision}, {.tokens = 9});
    for (const int seed : {1, 2}) {
      const ExactTest exact({.m = 131,
                             .k = 517,
                             .n = 9,
                             .w = structured(precision, random_integers(0.85, seed)),
                             .dtype = dtype,
                             .w_placement = {.padding = 3, .column_major = seed == 2}},
                            device);
      const Tensor moved = copy_to(bare(exact.placed_w()), device);
      EXPECT_TRUE(exact.is_passed_by([&](const auto& x, const auto& y, RunOptions options) {
        options.bare = moved;
        plan.run(x, y, options);
      }));
    }
  }
}

TEST_P(Bare, ABatchHasItsMatricesInTurnOrSharesOne) {
  const Tensor w = reshaped(filled(3 * 70, 96, two_of_four()), {3, 70, 96});
  const Tensor x = reshaped(filled(3 * 6, 96, random_integers(1, 2)), {3, 6, 96});
  const Plan each(BareWeight{.shape = w.shape}, {.tokens = 6});
  EXPECT_EQ(run(each, bare(w), x, {3, 6, 70}), product(Weight(w), x));
  const Tensor first = reshaped(w, {70, 96});
  const Plan shared(BareWeight{.shape = w.shape, .is_shared = true}, {.tokens = 6});
  EXPECT_EQ(run(shared, bare(first), x, {3, 6, 70}), product(Weight(first), x));
}

TEST_P(Bare, ARunSeesWhatTheOneBeforeItWrote) {
  constexpr std::int64_t kSide = 256;
  constexpr std::int64_t kLong = 1 << 14;
  const Tensor buffer = bare(filled(kSide, 64, groups_of({1, 1, 0, 0})));
  const Plan plan(BareWeight{.shape = {kSide, 64}}, {.tokens = 1});
  const Weight slow(filled(kSide, kLong, groups_of({1, 0, 0, 0})), {.layout = Layout::two_of_four});
  const MutableTensorView values(buffer.data, DType::f16, {32, kSide}, device);
  const Tensor slow_x = ones(32, kLong);
  const Tensor x = ones(1, 64);
  const Tensor y = empty(DType::f32, {1, kSide}, device);
  const auto stream = new_stream();
  for (int turn = 1; turn <= 20; ++turn) {
    matmul(slow, slow_x, values, {.alpha = 4.0 * turn / kLong}, stream.get());
    plan.run(x, y, {.bare = buffer}, stream.get());
    synchronize(device, stream.get());
    ASSERT_THAT(values_of(y), ::testing::Each(32 * turn));
  }
}

TEST_P(Bare, ARowThatViolatesThePatternGivesNaN) {
  for (const DType dtype : {DType::f16, DType::bf16, DType::e4m3, DType::e5m2}) {
    const Tensor w = filled(3, 64, [](auto row, auto column) { return row == 1 ? column >= 61 : column == 0; }, dtype);
    const Plan plan(BareWeight{dtype, w.shape}, {.tokens = 1});
    EXPECT_THAT(run(plan, bare(w), ones(1, 64, dtype), {1, 3}), ::testing::ElementsAre(1, ::testing::IsNan(), 1));
  }
}

TEST_P(Bare, RefusesABufferThatDoesNotFit) {
  const Tensor w = filled(16, 16, two_of_four());
  const Tensor room = empty(DType::u8, {1024}, device);
  const Plan plan(BareWeight{.shape = w.shape}, {.tokens = 16});
  EXPECT_THAT([&] { pack_bare(w, room); }, is_refused_with("u8 1024", "768 u8"));
  EXPECT_THAT([&] { pack_bare(w, {room.as<char>() + 8, DType::u8, {768}, device}); }, is_refused_with("aligned to 16"));
  EXPECT_THAT([&] { pack_bare({room.data, DType::f16, w.shape, device}, reshaped(room, {768})); },
              is_refused_with("overlaps W"));
  EXPECT_THAT([&] { plan.run(w, ones(16, 16)); }, is_refused_with("name none"));
  EXPECT_THAT([&] { plan.run(w, {room.data, DType::f16, w.shape, device}, {.bare = reshaped(room, {768})}); },
              is_refused_with("bare buffer overlaps Y"));
}

INSTANTIATE_TEST_SUITE_P(On, Bare, ::testing::Values(cuda()), OnDevice::label);

}  // namespace
}  // namespace sievemm::testing
