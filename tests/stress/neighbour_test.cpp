// Another kernel on the same SMs can hold a warp's loads from shared memory back for longer than TMA takes
// to refill it. A product must not release memory that it is still reading.
#include "cuda/jit/kernel.hpp"
#include "stress/subjects.hpp"
#include "support/gpu.hpp"
#include "support/streams.hpp"

namespace sievemm::testing {
namespace {

constexpr int kWords = 1 << 26;

/// Each lane goes to a line of its own, far beyond L2, which fills the queue that shared memory's loads wait in too.
gpu::KernelSource neighbour_source() {
  return {"cuda/device/integers.hpp", "clog_memory", R"(
    __global__ void clog_memory(int* words, bool stores, long long cycles) {
      unsigned state = blockIdx.x * 977 + threadIdx.x * 31337;
      int sum = 0;
      for (const long long start = clock64(); clock64() - start < cycles;) {
        #pragma unroll
        for (int i = 0; i < 16; ++i) {
          state = state * 1664525 + 1013904223;
          if (stores) __stcg(words + (state >> 6), i); else sum += __ldcg(words + (state >> 6));
        }
      }
      words[threadIdx.x] = sum;
    })"};
}

using GpuNeighbour = GpuTest;

TEST_F(GpuNeighbour, ThatClogsMemoryChangesNoResult) {
  constexpr std::int64_t kSide = 4096;
  constexpr std::int64_t kTokens = 16;
  constexpr std::int64_t kRuns = 200;
  constexpr long long kCycles = 20'000'000;
  constexpr int kSharedBytes = 16;  // so that it shares the products' split of L1
  const gpu::Kernel neighbour(cuda(), neighbour_source(), kSharedBytes);
  const gpu::LaunchShape everywhere{.grid = {gpu::properties(cuda()).multiprocessors, 1, 1}, .threads = 128};
  const Tensor words = empty(DType::s32, {kWords}, cuda());
  const Tensor x = copy_to(tensor_of(DType::f16, kTokens, kSide, random_integers(1, 2)), cuda());
  const Tensor results = empty(DType::f32, {kRuns, kTokens * kSide}, cuda());
  const auto y_of = [&](const Tensor& all, std::int64_t run) {
    return MutableTensorView(all.as<float>() + run * kTokens * kSide, DType::f32, {kTokens, kSide}, all.device);
  };
  const auto other_stream = new_stream();
  const std::array streams{new_stream(), new_stream(), new_stream(), new_stream()};

  std::vector<Subject> subjects = subjects_in_every_layout();
  subjects.push_back({Layout::bitmap, random_integers(0.9, 1)});  // its ring has the least to spare
  for (const Subject& subject : subjects) {
    const Weight weight(tensor_of(DType::f16, kSide, kSide, subject.w), {.device = cuda(), .layout = subject.layout});
    const Plan plan(weight, {.tokens = kTokens});
    plan.run(x, y_of(results, 0));
    const Tensor alone = copy_to(y_of(results, 0), cpu());
    for (const bool stores : {false, true}) {
      neighbour.launch(everywhere, other_stream.get(), words.data, stores, kCycles);
      for (int run = 0; run < kRuns; ++run) plan.run(x, y_of(results, run), {}, streams[run % streams.size()].get());
      for (const auto& stream : streams) synchronize(cuda(), stream.get());
      synchronize(cuda(), other_stream.get());
      const Tensor found = copy_to(results, cpu());
      int changed = 0;
      for (int run = 0; run < kRuns; ++run) changed += same_bytes(alone, y_of(found, run)) ? 0 : 1;
      EXPECT_EQ(changed, 0) << plan.kernel() << (stores ? ", beside stores" : ", beside loads");
    }
  }
}

using NeighbourCompiles = CompilerTest;

TEST_F(NeighbourCompiles, WithoutAGpu) { EXPECT_FALSE(gpu::compile(neighbour_source(), "sm_90a").cubin.image.empty()); }

}  // namespace
}  // namespace sievemm::testing
