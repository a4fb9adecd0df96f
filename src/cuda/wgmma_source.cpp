#include "cuda/wgmma_source.hpp"

#include <fmt/format.h>

#include <vector>

namespace sievemm::gpu {

std::string_view device_type(DType dtype) {
  return dtype == DType::bf16 ? "sievemm::kernels::Bf16" : "sievemm::kernels::F16";
}

std::string wgmma_source(DType dtype, int tokens) {
  const int sums = tokens / 2;
  std::vector<std::string> numbers;
  std::vector<std::string> operands;
  for (int i = 0; i < sums; ++i) {
    numbers.push_back(fmt::format("%{}", i));
    operands.push_back(fmt::format("\"+f\"(sums[{}].{})", i / 4, "xyzw"[i % 4]));
  }
  // After the operands: add to the sums, don't negate A or B, and B's rows run along k.
  return fmt::format(R"(
template <>
struct sievemm::kernels::ptx::Wgmma<{element}, {tokens}> {{
  static __device__ __forceinline__ void multiply(float4 (&sums)[{tokens} / 8], uint4 a, sievemm::kernels::u64 b) {{
    asm volatile("wgmma.mma_async.sync.aligned.m64n{tokens}k16.f32.{type}.{type} "
                 "{{{numbers}}}, {{%{a0}, %{a1}, %{a2}, %{a3}}}, %{b}, 1, 1, 1, 0;"
                 : {operands}
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "l"(b));
  }}
}};
)",
                     fmt::arg("element", device_type(dtype)), fmt::arg("type", name(dtype)), fmt::arg("tokens", tokens),
                     fmt::arg("numbers", fmt::join(numbers, ", ")), fmt::arg("operands", fmt::join(operands, ", ")),
                     fmt::arg("a0", sums), fmt::arg("a1", sums + 1), fmt::arg("a2", sums + 2), fmt::arg("a3", sums + 3),
                     fmt::arg("b", sums + 4));
}

}  // namespace sievemm::gpu
