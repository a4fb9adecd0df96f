#ifdef __x86_64__
#include "cpu/kernels/avx2.hpp"
#endif
#include "cpu/kernels/micro_kernel.hpp"

namespace sievemm::cpu_backend {

InstructionSet avx2() {
#ifdef __x86_64__
  // Every processor with both of these has F16C and BMI too.
  const bool available = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  return {.name = "avx2", .available = available, .kernels = micro_kernels<Avx2>};
#else
  return {.name = "avx2"};
#endif
}

}  // namespace sievemm::cpu_backend
