#ifdef __x86_64__
#include "cpu/kernels/avx512.hpp"
#endif
#include "cpu/kernels/micro_kernel.hpp"

namespace sievemm::cpu_backend {

InstructionSet avx512() {
#ifdef __x86_64__
  const bool available = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("popcnt");
  return {.name = "avx512", .available = available, .kernels = micro_kernels<Avx512>};
#else
  return {.name = "avx512"};
#endif
}

}  // namespace sievemm::cpu_backend
