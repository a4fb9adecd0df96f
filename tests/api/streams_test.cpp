// What a Weight and a Plan promise about streams, threads, graphs and memory on a GPU.
#include <array>
#include <thread>

#include "cuda/runtime/allocation.hpp"
#include "cuda/runtime/driver.hpp"
#include "support/exact.hpp"
#include "support/expect.hpp"
#include "support/gpu.hpp"
#include "support/streams.hpp"

namespace sievemm::testing {
namespace {

using gpu::check;
using gpu::driver;

std::vector<std::uint16_t> bits_of(const Tensor& tensor, Stream stream = nullptr) {
  const Tensor host = copy_to(tensor, cpu(), stream);
  return {host.as<std::uint16_t>(), host.as<std::uint16_t>() + host.size()};
}

Tensor on_gpu(std::int64_t rows, std::int64_t columns, const Fill& fill) {
  return copy_to(tensor_of(DType::f16, rows, columns, fill), cuda());
}

/// Values from 1/32 to 1 of either sign, whose sums round.
Tensor fractions(std::int64_t rows, std::int64_t columns) {
  const Tensor host = zeros(DType::f16, {rows, columns});
  for (std::int64_t i = 0; i < host.size(); ++i) {
    host.as<std::uint16_t>()[i] = (scramble(i) & 0x8000) | (0x2800 + scramble(~i) % 0x1400);
  }
  return copy_to(host, cuda());
}

/// Sums that cross blocks through scratch memory, which a cluster of at most 8 can't take.
constexpr PlanOptions kThroughMemory{.tokens = 16, .split_k = 9};

using GpuStreams = GpuTest;

class GpuLayouts : public GpuTest, public ::testing::WithParamInterface<Layout> {};

INSTANTIATE_TEST_SUITE_P(Each, GpuLayouts, ::testing::Values(Layout::bitmap, Layout::two_of_four),
                         [](const auto& test) { return test.param == Layout::bitmap ? "bitmap" : "two_of_four"; });

TEST_P(GpuLayouts, AGraphCapturesTheFirstRunAndReplaysOnNewInputs) {
  constexpr int kColumns = 4092;  // not a multiple of 8, so X is copied too
  const Weight weight(on_gpu(256, kColumns, [](auto, auto column) { return column % 4 >= 2 ? 1 : 0; }),
                      {.layout = GetParam()});
  const gpu::DeviceScope scope(cuda());
  for (const bool own_workspace : {false, true}) {
    const Plan plan(weight, kThroughMemory);
    const Tensor x = empty(DType::f16, {16, kColumns}, cuda());
    const Tensor y = empty(DType::f16, {16, 256}, cuda());
    const Tensor scratch = poisoned_bytes(plan.workspace_bytes(), cuda());
    const auto stream = new_stream();
    gpu::cu::Graph graph = nullptr;
    gpu::cu::GraphExec replay = nullptr;
    check(driver().cuStreamBeginCapture(stream.get(), gpu::cu::kCaptureGlobal), "begin a capture");
    plan.run(x, y, {.workspace = {own_workspace ? scratch.data : nullptr, plan.workspace_bytes()}}, stream.get());
    check(driver().cuStreamEndCapture(stream.get(), &graph), "end a capture");
    check(driver().cuGraphInstantiateWithFlags(&replay, graph, 0), "build a graph");
    for (const int value : {1, 2, 0}) {
      copy(tensor_of(DType::f16, 16, kColumns, [=](auto, auto) { return value; }), x);
      check(driver().cuGraphLaunch(replay, stream.get()), "replay a graph");
      EXPECT_THAT(bits_of(y, stream.get()), ::testing::Each(encode(DType::f16, value * kColumns / 2.0).value()));
    }
    driver().cuGraphExecDestroy(replay);
    driver().cuGraphDestroy(graph);
  }
}

TEST_P(GpuLayouts, ThreadsMakeTheirFirstCallsAtOnce) {
  const ExactTest exact({.m = 500, .k = 3000, .n = 24, .w = two_of_four()}, cuda());
  const Weight weight(exact.w(), {.device = cuda(), .layout = GetParam()});
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const auto stream = new_stream();
      EXPECT_TRUE(exact.is_passed_by([&](const auto& x, const auto& y, const auto& options) {
        matmul(weight, x, y, options, stream.get());
        synchronize(cuda(), stream.get());
      }));
    });
  }
}

TEST_F(GpuStreams, StreamsThatShareAPlanGetTheSameBitsEveryRun) {
  const Plan plan(Weight(fractions(1024, 8192), {.layout = Layout::bitmap}), kThroughMemory);
  const Tensor x = fractions(16, 8192);
  const Tensor first = empty(DType::f16, {16, 1024}, cuda());
  plan.run(x, first);
  const std::vector<std::uint16_t> expected = bits_of(first);
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const auto stream = new_stream();
      const Tensor y = empty(DType::f16, {16, 1024}, cuda());
      for (int run = 0; run < 20; ++run) {
        plan.run(x, y, {}, stream.get());
        ASSERT_EQ(bits_of(y, stream.get()), expected);
      }
    });
  }
}

TEST_P(GpuLayouts, OverlappedLayersWaitForTheirInputs) {
  // Each layer moves every feature one place on, and writes where the layer before it read.
  constexpr int kFeatures = 2048;
  constexpr int kLayers = 64;
  const Weight rotate(
      on_gpu(kFeatures, kFeatures, [](auto row, auto column) { return column == (row + 1) % kFeatures ? 1 : 0; }),
      {.layout = GetParam()});
  const Fill input = random_integers(1, 1);
  for (const PlanOptions& options : {PlanOptions{.tokens = 16}, PlanOptions{.tokens = 128}, kThroughMemory}) {
    const Plan plan(rotate, options);
    const Tensor scratch = poisoned_bytes(plan.workspace_bytes(), cuda());
    const std::array states{on_gpu(options.tokens, kFeatures, input),
                            empty(DType::f16, {options.tokens, kFeatures}, cuda())};
    for (int layer = 0; layer < kLayers; ++layer) {
      plan.run(states[layer % 2], states[1 - layer % 2], {.workspace = {scratch.data, plan.workspace_bytes()}});
    }
    const Fill moved = [&](auto token, auto feature) { return input(token, (feature + kLayers) % kFeatures); };
    EXPECT_EQ(bits_of(states[0]), bits_of(on_gpu(options.tokens, kFeatures, moved))) << plan.kernel();
  }
}

TEST_F(GpuStreams, ARowOfDifferentShapesAndLayoutsIsExact) {
  // Each layer repeats or cuts its input, so the first 1024 features of the last are those of X.
  const std::vector<std::int64_t> widths{1024, 6144, 2048, 9216, 1536, 4096, 1024};
  std::vector<Weight> layers;
  for (std::size_t i = 1; i < widths.size(); ++i) {
    layers.emplace_back(
        on_gpu(widths[i], widths[i - 1], [&](auto row, auto column) { return column == row % widths[i - 1]; }),
        WeightOptions{.layout = i % 3 == 0 ? Layout::bitmap : Layout::two_of_four});
  }
  for (const std::int64_t tokens : {16, 128}) {
    const std::array states{empty(DType::f16, {tokens * 9216}, cuda()), empty(DType::f16, {tokens * 9216}, cuda())};
    const auto state = [&](std::size_t i) {
      return MutableTensorView(states[i % 2].data, DType::f16, {tokens, widths[i]}, cuda());
    };
    const Tensor x = on_gpu(tokens, widths.front(), random_integers(1, 1));
    copy(x, state(0));
    for (std::size_t i = 0; i < 10 * layers.size(); ++i) {
      matmul(layers[i % layers.size()], state(i % layers.size()), state(i % layers.size() + 1));
    }
    EXPECT_EQ(bits_of(Tensor(state(0))), bits_of(x));
  }
}

TEST_P(GpuLayouts, AWeightHoldsOnlyItsPackedBytesFromTheCallersAllocator) {
  std::int64_t held = 0;
  const Allocator counting = [&](std::size_t bytes, Device device) {
    held += static_cast<std::int64_t>(bytes);
    const std::shared_ptr<void> memory = gpu::allocate(bytes, device);
    return std::shared_ptr<void>(memory.get(),
                                 [&held, memory, bytes](void*) { held -= static_cast<std::int64_t>(bytes); });
  };
  {
    const Weight weight(on_gpu(1024, 1024, two_of_four(random_integers(0.6, 1))),
                        {.layout = GetParam(), .allocator = counting});
    EXPECT_EQ(held, weight.bytes());
    EXPECT_LE(held, (GetParam() == Layout::bitmap ? 0.76 : 1.125) * 1024 * 1024);
    const Tensor unpacked = weight.unpack();
    EXPECT_EQ(held, weight.bytes() + byte_size(unpacked.dtype, unpacked.size()));
  }
  EXPECT_EQ(held, 0);
}

TEST_F(GpuStreams, AWorkspaceThatIsTooSmallIsRefused) {
  const Plan plan(Weight(fractions(64, 4096)), kThroughMemory);
  const Tensor scratch = poisoned_bytes(plan.workspace_bytes(), cuda());
  EXPECT_THAT(
      [&] {
        plan.run(fractions(1, 4096), fractions(1, 64), {.workspace = {scratch.data, plan.workspace_bytes() - 1}});
      },
      is_refused_with("workspace", std::to_string(plan.workspace_bytes())));
}

TEST_F(GpuStreams, NamedBlocksAreExact) {
  for (const TileShape block : {TileShape{64, 24, 256}, {192, 40, 256}, {64, 8, 1024}, {128, 72, 512}}) {
    const ExactTest exact({.m = 333, .k = 2500, .n = 77, .w = random_integers(0.95, 1)}, cuda());
    const Plan plan(Weight(exact.w(), {.device = cuda(), .layout = Layout::bitmap}), {.tokens = 77, .block = block});
    EXPECT_TRUE(exact.is_passed_by([&](const auto& x, const auto& y, const auto& options) { plan.run(x, y, options); }))
        << plan.kernel();
  }
}

TEST_F(GpuStreams, AYLargerThanL2IsExact) {
  for (const Layout layout : {Layout::dense, Layout::bitmap}) {
    const ExactTest exact({.m = 4098, .k = 16, .n = 3301, .y_dtype = DType::f32}, cuda());
    const Weight weight(exact.w(), {.device = cuda(), .layout = layout});
    EXPECT_TRUE(exact.is_passed_by([&](const auto& x, const auto& y, const auto& options) {
      matmul(weight, x, y, options);
    })) << name(layout);
  }
}

using SlowGpuSizes = GpuTest;

TEST_F(SlowGpuSizes, WeightsAndOutputsPassTwoToThe31Elements) {
  // Row r of W is a window of one long vector, so the source is small and the packed matrix, of over 4 GB, is not.
  constexpr std::int64_t kRows = 66'000;
  constexpr std::int64_t kColumns = 33'000;
  const Fill line = random_integers(1, 1);
  const Tensor source = on_gpu(1, kRows + kColumns, line);
  const Weight weight(TensorView(source.data, DType::f16, {kRows, kColumns}, {1, 1}, cuda()),
                      {.layout = Layout::bitmap});
  EXPECT_EQ(weight.nonzeros(), kRows * kColumns);

  // X is the identity, so Y is W transposed.
  const Tensor spike = on_gpu(1, 2 * kColumns, [](auto, auto place) { return place == kColumns ? 1 : 0; });
  const TensorView x(spike.as<std::uint16_t>() + kColumns, DType::f16, {kColumns, kColumns}, {-1, 1}, cuda());
  const Tensor y = empty(DType::f16, {kColumns, kRows}, cuda());
  matmul(weight, x, y);
  for (const std::int64_t token : {std::int64_t{0}, kColumns / 2, kColumns - 1}) {
    const Tensor row = copy_to({y.as<std::uint16_t>() + token * kRows, DType::f16, {kRows}, cuda()}, cpu());
    EXPECT_EQ(bits_of(row), bits_of(on_gpu(1, kRows, [&](auto, auto place) { return line(0, token + place); })));
  }
}

}  // namespace
}  // namespace sievemm::testing
