#include "cuda/runtime/scratch_blocks.hpp"

#include <algorithm>
#include <list>
#include <mutex>

#include "cuda/runtime/allocation.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::gpu {
namespace {

struct Block {
  Device device;
  std::size_t bytes = 0;
  std::shared_ptr<void> memory;
  std::shared_ptr<cu::OpaqueEvent> idle;  ///< follows the last work that used it
  Stream stream = nullptr;                ///< of that work. It may be destroyed, so it is only compared
};

/// A block moves between lists by splicing, which can't throw.
using Blocks = std::list<Block>;

/// The blocks that nobody holds, the longest unused first.
class Shelf {
 public:
  /// One block or none. It passes over those that would make `stream` wait for another.
  Blocks take(std::size_t bytes, Device device, Stream stream) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(blocks_, [&](const Block& block) {
      return block.device == device && block.bytes >= bytes &&
             (block.stream == stream || driver().cuEventQuery(block.idle.get()) == cu::kSuccess);
    });
    Blocks taken;
    if (found != blocks_.end()) taken.splice(taken.end(), blocks_, found);
    return taken;
  }

  /// It makes no CUDA call, so the driver's own thread may call it.
  void put(Blocks& blocks) {
    const std::scoped_lock lock(mutex_);
    blocks_.splice(blocks_.end(), blocks);
  }

  void trim(Device device) {
    Blocks surplus;  // freed after the lock is released, since that waits for the GPU
    const std::scoped_lock lock(mutex_);
    std::size_t kept = 0;
    for (auto after = blocks_.end(); after != blocks_.begin();) {
      const auto block = std::prev(after);
      const std::size_t bytes = block->device == device ? block->bytes : 0;
      if (kept + bytes > kKeptScratchBytes) {
        surplus.splice(surplus.end(), blocks_, block);
      } else {
        kept += bytes;
        after = block;
      }
    }
  }

 private:
  std::mutex mutex_;
  Blocks blocks_;
};

Shelf& shelf() {
  static auto& one = *new Shelf;  // a graph may return a block while the process ends
  return one;
}

Blocks new_block(std::size_t bytes, Device device) {
  Block block{device, bytes, allocate(bytes, device), nullptr};
  cu::Event event = nullptr;
  check(driver().cuEventCreate(&event, cu::kEventWithoutTiming), "create an event");
  block.idle = {event, driver().cuEventDestroy};
  return {std::move(block)};
}

/// A graph may be launched at any time, so it keeps its block until it is destroyed.
std::shared_ptr<void> lease_to_graph(Blocks block, cu::Graph graph) {
  const std::shared_ptr<void> memory = block.front().memory;
  const auto give_back = [](void* held) { shelf().put(*std::unique_ptr<Blocks>(static_cast<Blocks*>(held))); };
  cu::UserObject owner = nullptr;
  check(driver().cuUserObjectCreate(&owner, new Blocks(std::move(block)), give_back, 1, cu::kObjectWithoutSync),
        "give a graph scratch memory");
  check(driver().cuGraphRetainUserObject(graph, owner, 1, cu::kObjectMoves), "give a graph scratch memory");
  return memory;
}

}  // namespace

std::shared_ptr<void> lease_block(std::size_t bytes, Device device, Stream stream) {
  const RelaxedCapture relaxed;
  int status = 0;
  cu::Graph graph = nullptr;
  check(driver().cuStreamGetCaptureInfo(stream, &status, nullptr, &graph, nullptr, nullptr), "query a stream");
  if (status == cu::kCapturing) {
    shelf().trim(device);  // what earlier graphs have returned
    return lease_to_graph(new_block(bytes, device), graph);
  }

  Blocks held = shelf().take(bytes, device, stream);
  if (held.empty()) held = new_block(bytes, device);
  // An equal handle may be another stream by now, or another thread's default one.
  check(driver().cuStreamWaitEvent(stream, held.front().idle.get(), 0), "wait for scratch memory");
  held.front().stream = stream;
  void* data = held.front().memory.get();
  return {data, [held = std::move(held), device, stream](void*) mutable {
            if (driver().cuEventRecord(held.front().idle.get(), stream) == cu::kSuccess) shelf().put(held);
            shelf().trim(device);
          }};
}

}  // namespace sievemm::gpu
