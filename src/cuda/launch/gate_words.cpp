#include "cuda/launch/gate_words.hpp"

#include <map>
#include <mutex>

#include "cuda/runtime/driver.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::gpu {

kernels::GateWord* gate_words(Device device) {
  constexpr std::int64_t kBytes = kernels::GateWord::kCount * sizeof(kernels::GateWord);
  static std::mutex mutex;
  static auto& made = *new std::map<int, void*>;  // lasts, as the words do, until the process ends
  const std::scoped_lock lock(mutex);
  void*& words = made[device.index];
  if (words == nullptr) {
    const DeviceScope scope(device);
    check(driver().cuMemAlloc(&words, kBytes), "allocate memory");
    copy(zeros(DType::u8, {kBytes}), {words, DType::u8, {kBytes}, device});
  }
  return static_cast<kernels::GateWord*>(words);
}

}  // namespace sievemm::gpu
