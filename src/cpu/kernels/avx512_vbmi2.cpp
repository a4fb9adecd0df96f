#ifdef __x86_64__
#include "cpu/kernels/avx512_vbmi2.hpp"
#endif
#include "cpu/kernels/micro_kernel.hpp"

namespace sievemm::cpu_backend {

InstructionSet avx512_vbmi2() {
  InstructionSet isa = avx512();
#ifdef __x86_64__
  // Every processor with VBMI2 has BW and VL too.
  isa.available = isa.available && __builtin_cpu_supports("avx512vbmi2");
  isa.kernels = [](DType dtype) { return with_whole_columns(avx512().kernels(dtype), dtype); };
#endif
  return isa;
}

}  // namespace sievemm::cpu_backend
