#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <string>
#include <tuple>
#include <vector>

#include "cpu/kernels/micro_kernel.hpp"

namespace sievemm::cpu_backend {

/// The product's own kernel source over SIMDe's intrinsics, which run on any processor.
MicroKernels emulated_avx2(DType dtype);
MicroKernels emulated_avx512(DType dtype);
MicroKernels emulated_avx512_vbmi2(DType dtype);

inline void PrintTo(const InstructionSet& isa, std::ostream* out) { *out << isa.name; }

/// Runs a test for every instruction set and type: natively where the processor can, and emulated everywhere.
class EveryKernel : public ::testing::TestWithParam<std::tuple<InstructionSet, DType>> {
 public:
  static auto all(const std::vector<DType>& types = {DType::f16, DType::bf16, DType::f32, DType::e4m3, DType::e5m2,
                                                     DType::s8}) {
    std::vector<InstructionSet> sets = {{"emulated_avx512", true, emulated_avx512},
                                        {"emulated_avx2", true, emulated_avx2}};
    sets.push_back({"emulated_vbmi2", true, emulated_avx512_vbmi2});
    const InstructionSet vbmi2 = {"vbmi2", avx512_vbmi2().available, avx512_vbmi2().kernels};
    for (const InstructionSet& isa : {vbmi2, avx512(), avx2(), portable()}) {
      if (isa.available) sets.push_back(isa);
    }
    return ::testing::Combine(::testing::ValuesIn(sets), ::testing::ValuesIn(types));
  }

  static std::string label(const ::testing::TestParamInfo<ParamType>& info) {
    return std::string(std::get<0>(info.param).name) + "_" + std::string(name(std::get<1>(info.param)));
  }

 protected:
  static DType dtype() { return std::get<1>(GetParam()); }
  static MicroKernels kernels() { return std::get<0>(GetParam()).kernels(dtype()); }
};

}  // namespace sievemm::cpu_backend
