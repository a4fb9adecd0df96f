#include <cstdint>
#include <map>
#include <mutex>

#include "core/fail.hpp"
#include "cuda/runtime/driver.hpp"

namespace sievemm::gpu {
namespace {

/// Retained until the process ends, since loaded kernels live in it.
cu::Context primary_context(Device device) {
  static std::mutex mutex;
  static auto& contexts = *new std::map<int, cu::Context>;  // a static Weight needs it while the process ends
  const std::scoped_lock lock(mutex);
  cu::Context& context = contexts[properties(device).device.index];
  if (context == nullptr) check(driver().cuDevicePrimaryCtxRetain(&context, handle_of(device)), "start the GPU");
  return context;
}

void push(cu::Context context) { check(driver().cuCtxPushCurrent(context), "select the GPU"); }

void pop() {
  cu::Context popped = nullptr;
  driver().cuCtxPopCurrent(&popped);
}

/// Null, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD stand for a stream of whichever context is current.
bool is_default(Stream stream) { return reinterpret_cast<std::uintptr_t>(stream) <= 2; }

bool is_on(cu::Context context, Device device) {
  int handle = -1;
  push(context);
  driver().cuCtxGetDevice(&handle);
  pop();
  return handle == handle_of(device);
}

/// Our work would not wait for that context's, and would read memory that is not ours to read.
void refuse_foreign(cu::Context context, Device device, Stream stream) {
  if (!is_on(context, device) || (!is_default(stream) && is_in_green_context(stream))) return;
  refuse(
      "{} is not the primary context of {}, in which sievemm works. Make the operands and the stream in the context of "
      "cuDevicePrimaryCtxRetain, as the CUDA runtime does, in place of one from cuCtxCreate.",
      is_default(stream) ? "This thread's current CUDA context" : "The stream's CUDA context", name(device));
}

}  // namespace

Device current_device() {
  int handle = 0;
  if (driver().cuCtxGetDevice(&handle) != cu::kSuccess) return cuda();
  for (const GpuInfo& gpu : gpus()) {
    if (handle_of(gpu.device) == handle) return gpu.device;
  }
  fail("The current CUDA context is on GPU {}, which the driver does not list.", handle);
}

DeviceScope::DeviceScope(Device device) { push(primary_context(device)); }

DeviceScope::DeviceScope(Device device, Stream stream) {
  const cu::Context primary = primary_context(device);
  cu::Context current = nullptr;
  check(driver().cuCtxGetCurrent(&current), "find the current context");
  cu::Context callers = current;
  if (!is_default(stream)) check(driver().cuStreamGetCtx(stream, &callers), "find the stream's context");
  if (callers != nullptr && callers != primary) refuse_foreign(callers, device, stream);
  pushed_ = current != primary;
  if (pushed_) push(primary);
}

DeviceScope::~DeviceScope() {
  if (pushed_) pop();
}

}  // namespace sievemm::gpu
