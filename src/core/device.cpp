#include "sievemm/device.hpp"

namespace sievemm {

std::string name(Device device) { return device.is_cuda() ? "cuda:" + std::to_string(device.index) : "cpu"; }

}  // namespace sievemm
