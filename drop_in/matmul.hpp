#pragma once

#include "descriptors.hpp"
#include "sievemm/matmul.hpp"

namespace sievemm::sparse_lt {

struct MatmulPlan {
  static constexpr std::uint64_t kTag = 0x5133'0005'9e37'79b9;
  static constexpr std::string_view kName = "The plan";

  ProductDescriptor product;
  const Opaque* source;  ///< the program's struct of that
  Device device;
  const Plan* plan;  ///< shared by all of this shape, and never freed
};

inline BareWeight bare_weight(const MatrixDescriptor& w, Device device = cuda()) {
  return {.dtype = w.dtype,
          .shape = w.batch > 1 ? Shape{w.batch, w.rows, w.columns} : Shape{w.rows, w.columns},
          .device = device,
          .precision = w.dtype == DType::f32 ? Precision::tf32 : Precision::standard,
          .is_shared = w.batch_stride == 0};
}

}  // namespace sievemm::sparse_lt
