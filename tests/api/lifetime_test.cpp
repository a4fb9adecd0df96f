// A Weight's memory outlives its queued work, and a caller's own context is refused.
#include <chrono>
#include <optional>
#include <thread>

#include "cuda/runtime/allocation.hpp"
#include "cuda/runtime/driver.hpp"
#include "cuda/runtime/shared_library.hpp"
#include "support/exact.hpp"
#include "support/expect.hpp"
#include "support/gpu.hpp"
#include "support/streams.hpp"

namespace sievemm::testing {
namespace {

using gpu::check;
using gpu::driver;

constexpr int kLayerRows = 256;
constexpr int kLayerColumns = 512;

/// Calls a function of the driver that the library itself has no use for.
template <class... Arguments>
void call_driver(const char* symbol, Arguments... arguments) {
  int (*function)(Arguments...) = nullptr;
  SharedLibrary({"libcuda.so.1"}).bind(function, symbol);
  check(function(arguments...), symbol);
}

void hold_up(Stream stream) {
  void (*const sleep)(void*) = [](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(300)); };
  call_driver("cuLaunchHostFunc", stream, sleep, static_cast<void*>(nullptr));
}

class GpuLifetime : public GpuTest, public ::testing::WithParamInterface<Layout> {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (IsSkipped()) return;
    scope.emplace(cuda());
    stream = new_stream();
    reuser_ = new_stream();
    x = copy_to(tensor_of(DType::f16, 1, kLayerColumns, [](auto, auto) { return 1; }), cuda());
    y = copy_to(zeros(DType::f32, {1, kLayerRows}), cuda());
  }

  /// Like a caching allocator, it never frees, and what comes back is overwritten at once on another stream.
  std::shared_ptr<void> recycled(std::size_t bytes) {
    return {blocks_.emplace_back(gpu::allocate(bytes, cuda())).get(),
            [this, bytes](void* memory) { driver().cuMemsetD8Async(memory, 0, bytes, reuser_.get()); }};
  }

  /// Half of each row is ones. It has run once, so the next run compiles nothing. A dense one is in place.
  Weight new_weight(bool recycles = true) {
    const Tensor host = tensor_of(DType::f16, kLayerRows, kLayerColumns, [](auto, auto column) { return column % 2; });
    const std::shared_ptr<void> memory = recycled(byte_size(host.dtype, host.size()));
    const Tensor source({memory.get(), host.dtype, host.shape, cuda()}, memory);
    copy(host, source);
    const Allocator recycling = [this](std::size_t bytes, Device) { return recycled(bytes); };
    Weight weight(source, {.layout = GetParam(), .allocator = recycles ? recycling : Allocator()});
    matmul(weight, x, y);
    copy(zeros(y.dtype, y.shape), y);
    return weight;
  }

  void expect_product() const {
    check(driver().cuCtxSynchronize(), "wait");
    const Tensor host = copy_to(y, cpu());
    EXPECT_THAT(std::vector(host.as<float>(), host.as<float>() + kLayerRows), ::testing::Each(kLayerColumns / 2));
  }

  std::optional<gpu::DeviceScope> scope;
  std::shared_ptr<void> stream;
  Tensor x;
  Tensor y;

 private:
  std::shared_ptr<void> reuser_;
  std::vector<std::shared_ptr<void>> blocks_;
};

TEST_P(GpuLifetime, AWeightMayGoWhileItsRunIsQueued) {
  std::optional weight = new_weight();
  hold_up(stream.get());
  matmul(*weight, x, y, {}, stream.get());
  weight.reset();
  expect_product();
}

TEST_P(GpuLifetime, TheLastPlanMayGoAfterItsStream) {
  std::optional plan = Plan(new_weight(), {});
  hold_up(stream.get());
  plan->run(x, y, {}, stream.get());
  stream.reset();
  plan.reset();
  expect_product();
}

TEST_P(GpuLifetime, AWeightMayGoDuringACapture) {
  const Weight captured = new_weight();
  const Tensor other_y = empty(y.dtype, y.shape, cuda());
  const auto capturing = new_stream();
  for (const bool recycles : {true, false}) {
    std::optional weight = new_weight(recycles);
    hold_up(stream.get());
    matmul(*weight, x, y, {}, stream.get());
    check(driver().cuStreamBeginCapture(capturing.get(), gpu::cu::kCaptureGlobal), "begin a capture");
    matmul(captured, x, other_y, {}, capturing.get());
    weight.reset();
    gpu::cu::Graph graph = nullptr;
    ASSERT_EQ(driver().cuStreamEndCapture(capturing.get(), &graph), gpu::cu::kSuccess);
    driver().cuGraphDestroy(graph);
    expect_product();
  }
}

TEST_P(GpuLifetime, AContextOfTheCallersOwnIsRefused) {
  const Weight weight = new_weight();
  gpu::cu::Context own = nullptr;
  call_driver("cuCtxCreate_v2", &own, 0U, gpu::handle_of(cuda()));
  Stream its_stream = nullptr;
  check(driver().cuStreamCreate(&its_stream, 0), "create a stream");
  EXPECT_THAT([&] { matmul(weight, x, y); }, is_refused_with("current CUDA context", "primary"));
  EXPECT_THAT([&] { copy_to(y, cpu()); }, is_refused_with("current CUDA context", "primary"));
  EXPECT_THAT([&] { matmul(weight, x, y, {}, its_stream); }, is_refused_with("stream's CUDA context", "primary"));
  matmul(weight, x, y, {}, stream.get());
  call_driver("cuCtxDestroy_v2", own);
  expect_product();
}

INSTANTIATE_TEST_SUITE_P(Each, GpuLifetime,
                         ::testing::Values(Layout::dense, Layout::bitmap, Layout::two_of_four, Layout::split,
                                           Layout::gather, Layout::hybrid),
                         [](const auto& test) {
                           return std::string(test.param == Layout::two_of_four ? "two_of_four" : name(test.param));
                         });

}  // namespace
}  // namespace sievemm::testing
