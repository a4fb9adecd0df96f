#include <omp.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "cpu/kernels/micro_kernel.hpp"
#include "sievemm/cpu.hpp"

namespace sievemm {
namespace {

std::string processor_name() {
  std::ifstream listing("/proc/cpuinfo");
  for (std::string line; std::getline(listing, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown processor";
}

}  // namespace

namespace cpu_backend {

InstructionSet best_instruction_set(std::string_view cap) {
  const std::array best_first = {avx512_vbmi2(), avx512(), avx2(), portable()};
  const auto* allowed =
      cap.empty() ? best_first.begin() : std::ranges::find(best_first, lower_case(cap), &InstructionSet::name);
  if (allowed == best_first.end()) {
    refuse("SIEVEMM_CPU_ISA is '{}', which is no instruction set. Unset it, or choose avx512, avx2 or portable.", cap);
  }
  return *std::ranges::find(allowed, best_first.end(), true, &InstructionSet::available);
}

InstructionSet chosen_instruction_set() { return best_instruction_set(environment("SIEVEMM_CPU_ISA")); }

}  // namespace cpu_backend

CpuInfo cpu_info() {
  return {.name = processor_name(),
          .threads = omp_get_max_threads(),
          .instruction_set = std::string(cpu_backend::chosen_instruction_set().name)};
}

}  // namespace sievemm
