#include <chrono>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "bench/timing/clocks.hpp"
#include "bench/timing/timer.hpp"
#include "cuda/plan/gpu.hpp"
#include "cuda/runtime/driver.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::bench {
namespace {

using gpu::check;
using gpu::driver;
namespace cu = gpu::cu;

// What a kernel that only reads achieves on an H100.
constexpr double kLaunchMicroseconds = 1.4;

// A launch this long hides the gaps between launches, and whether W was in L2, so a turn needs fewer of them.
constexpr double kSlowMilliseconds = 2;
constexpr int kProbes = 3;

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cu::Result (*)(Handle)>;

Owned<Stream> make_stream() {
  Stream stream = nullptr;
  check(driver().cuStreamCreate(&stream, cu::kStreamNonBlocking), "create a stream");
  return {stream, driver().cuStreamDestroy};
}

Owned<cu::Event> make_event() {
  cu::Event event = nullptr;
  check(driver().cuEventCreate(&event, 0), "create an event");
  return {event, driver().cuEventDestroy};
}

/// One turn of a contender, as a graph.
Owned<cu::GraphExec> capture(const Contender& contender, std::int64_t launches, Stream stream) {
  cu::Graph graph = nullptr;
  check(driver().cuStreamBeginCapture(stream, cu::kCaptureRelaxed), "begin a capture");
  try {
    for (std::int64_t i = 0; i < launches; ++i) {
      contender.launch(i % contender.rotation.copies, stream);
    }
  } catch (...) {
    if (driver().cuStreamEndCapture(stream, &graph) == cu::kSuccess) driver().cuGraphDestroy(graph);
    throw;
  }
  check(driver().cuStreamEndCapture(stream, &graph), "capture the launches");
  const Owned<cu::Graph> owner(graph, driver().cuGraphDestroy);
  cu::GraphExec executable = nullptr;
  check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "instantiate a graph");
  return {executable, driver().cuGraphExecDestroy};
}

struct Turn {
  Owned<cu::Event> start = make_event();
  Owned<cu::Event> end = make_event();

  double us() const {
    float milliseconds = 0;
    check(driver().cuEventElapsedTime(&milliseconds, start.get(), end.get()), "read a time");
    return 1e3 * milliseconds;
  }
};

class GpuTimer final : public Timer {
 public:
  GpuTimer(Device device, int warm_up_launches)
      : device_(device),
        warm_up_launches_(warm_up_launches),
        read_clock_(clock_reader(device)),
        scope_(device),
        stream_(make_stream()) {}

  std::vector<Timing> take_turns(const std::vector<Contender>& contenders, int rounds) override {
    synchronize(device_);  // the operands were made on the default stream
    const std::size_t count = contenders.size();
    std::vector<std::int64_t> launches;
    std::vector<Owned<cu::GraphExec>> graphs;
    for (const Contender& contender : contenders) {
      launches.push_back(launches_for(contender));
      graphs.push_back(capture(contender, launches.back(), stream_.get()));
      if (contender.rotation.evicts && filler_.data == nullptr) filler_ = empty(DType::u8, {kColdBytes}, device_);
    }
    // All turns are queued at once, behind the warm-up, so that none includes a wait for the host.
    const std::vector<Turn> turns(count * rounds);
    for (std::size_t i = 0; i < count; ++i) {
      for (std::int64_t done = 0; done < warm_up_launches_; done += launches[i]) replay(graphs[i]);
      for (const Tensor& output : contenders[i].outputs) poison(output, stream_.get());
    }
    for (std::size_t i = 0; i < turns.size(); ++i) {
      if (contenders[i % count].rotation.evicts) poison(filler_, stream_.get());
      record(turns[i].start);
      replay(graphs[i % count]);
      record(turns[i].end);
    }
    const std::optional<GpuClock> clock = watch_clock(read_clock_, [&] { synchronize(device_, stream_.get()); });

    std::vector<Timing> timings;
    for (std::size_t i = 0; i < count; ++i) {
      std::vector<double> samples;
      for (std::size_t turn = i; turn < turns.size(); turn += count) {
        samples.push_back(turns[turn].us() / static_cast<double>(launches[i]));
      }
      timings.emplace_back(timing_of(samples, rounds * launches[i])).sampling.clock = clock;
    }
    return timings;
  }

  MemoryFloor memory_floor() const override {
    const auto peak = static_cast<double>(gpu::properties(device_).peak_bytes_per_second);
    return {kLaunchMicroseconds, plan::kShareOfPeakBandwidth * peak};
  }

 private:
  /// In one turn. It also has a library load its kernel, which a capture would not allow.
  std::int64_t launches_for(const Contender& contender) {
    double least = std::numeric_limits<double>::infinity();
    for (int probe = 0; probe < kProbes; ++probe) {
      const auto start = std::chrono::steady_clock::now();
      contender.launch(0, stream_.get());
      synchronize(device_, stream_.get());
      least =
          std::min(least, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
      if (least < kSlowMilliseconds) return contender.rotation.launches;
    }
    return std::min<std::int64_t>(contender.rotation.launches,
                                  std::llround(std::ceil(kMinLaunches * kSlowMilliseconds / least)));
  }

  void replay(const Owned<cu::GraphExec>& graph) {
    check(driver().cuGraphLaunch(graph.get(), stream_.get()), "replay a graph");
  }

  void record(const Owned<cu::Event>& event) {
    check(driver().cuEventRecord(event.get(), stream_.get()), "record an event");
  }

  Device device_;
  int warm_up_launches_;
  ReadClock read_clock_;
  gpu::DeviceScope scope_;
  Owned<Stream> stream_;
  Tensor filler_;
};

}  // namespace

void poison(const Tensor& tensor, Stream stream) {
  const std::int64_t bytes = byte_size(tensor.dtype, tensor.size());
  if (!tensor.device.is_cuda()) {
    std::memset(tensor.data, kPoison, bytes);
    return;
  }
  const gpu::DeviceScope scope(tensor.device);
  check(driver().cuMemsetD8Async(tensor.data, kPoison, bytes, stream), "fill memory");
}

std::unique_ptr<Timer> gpu_timer(Device device, int warm_up_launches) {
  return std::make_unique<GpuTimer>(device, warm_up_launches);
}

}  // namespace sievemm::bench
