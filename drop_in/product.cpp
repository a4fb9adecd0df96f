// The matmul descriptor.
#include <algorithm>
#include <tuple>

#include "descriptors.hpp"

namespace sievemm::sparse_lt {
namespace {

using enum DType;

struct Types {
  DType ab;
  DType c;
  DType d;
  int compute;

  friend bool operator==(const Types&, const Types&) = default;
};

/// sievemm sums f16 in f32 whichever is asked for.
constexpr auto kTypes = std::to_array<Types>({
    {f32, f32, f32, kComputeF32},
    {f16, f16, f16, kComputeF32},
    {f16, f16, f16, kComputeF16},
    {bf16, bf16, bf16, kComputeF32},
    {s8, s8, s8, kComputeS32},
    {s8, s32, s32, kComputeS32},
    {s8, f16, f16, kComputeS32},
    {s8, bf16, bf16, kComputeS32},
    {e4m3, f32, f32, kComputeF32},
    {e4m3, f16, f16, kComputeF32},
    {e4m3, bf16, bf16, kComputeF32},
    {e4m3, f16, e4m3, kComputeF32},
    {e4m3, bf16, e4m3, kComputeF32},
    {e5m2, f32, f32, kComputeF32},
    {e5m2, f16, f16, kComputeF32},
    {e5m2, bf16, bf16, kComputeF32},
    {e5m2, f16, e5m2, kComputeF32},
    {e5m2, bf16, e5m2, kComputeF32},
});

void check_shapes(const ProductDescriptor& product) {
  const auto& [w, x, c, y] = std::tie(product.w, product.x, product.c, product.y);
  if (w.columns != x.columns || y.rows != x.rows || y.columns != w.rows || c.rows != y.rows || c.columns != y.columns) {
    refuse("The sizes don't agree: op(A) must be m x k, op(B) k x n, and C and D m x n.");
  }
  if (c.is_row_major != y.is_row_major || c.leading != y.leading)
    unsupported("C and D must have one order and one ld.");
}

void check_types(const ProductDescriptor& product, int compute) {
  const auto& [w, x, c, y] = std::tie(product.w, product.x, product.c, product.y);
  if (compute < kComputeS32 || compute > kComputeF32) refuse("{} is not a cusparseComputeType.", compute);
  if (w.dtype != x.dtype) unsupported("A and B must have one type, and have {} and {}.", name(w.dtype), name(x.dtype));
  if (std::ranges::find(kTypes, Types{w.dtype, c.dtype, y.dtype, compute}) == kTypes.end()) {
    unsupported("There is no product of {} with C in {}, D in {} and sums in {}.", name(w.dtype), name(c.dtype),
                name(y.dtype), name(std::array{s32, f16, f32}.at(compute)));
  }
  if (bit_width(w.dtype) == 8 && !(w.is_row_major && x.is_row_major)) {
    unsupported("In {}, k must be contiguous in both A and B. Change an order or an operation.", name(w.dtype));
  }
}

void check_attribute(const ProductDescriptor& product, int attribute) {
  const DType in = product.w.dtype;
  const DType out = product.y.dtype;
  const bool has_gelu = bit_width(in) == 8 && (out == in || (in != s8 && out == bf16));
  if ((attribute == kGelu || attribute == kGeluScale) && !has_gelu) {
    refuse("GELU is for s8 into s8, and fp8 into fp8 or bf16, not for {} into {}.", name(in), name(out));
  }
  if ((attribute == kAlphaVector || attribute == kBetaVector) && in != s8) {
    unsupported("Vectors of alpha and beta are for s8, not for {}.", name(in));
  }
  if (product.bias_stride != 0 && product.bias_stride < product.w.rows) {
    refuse("The bias stride is {}, but it must be 0 or at least the bias's {} elements.", product.bias_stride,
           product.w.rows);
  }
}

template <class Visit>
void with_attribute(ProductDescriptor& product, int attribute, const Visit& visit) {
  switch (attribute) {
    case kRelu: return visit(product.relu);
    case kReluBound: return visit(product.relu_bound);
    case kReluThreshold: return visit(product.relu_threshold);
    case kGelu: return visit(product.gelu);
    case kGeluScale: return visit(product.gelu_scale);
    case kAlphaVector: return visit(product.alpha_vector);
    case kBetaVector: return visit(product.beta_vector);
    case kBiasStride: return visit(product.bias_stride);
    case kBias: return visit(product.bias);
    case kSparseMatrix: return visit(product.sparse_matrix);
    default: break;
  }
  if (attribute < 0 || attribute > kLastScale) refuse("{} is not a cusparseLtMatmulDescAttribute_t.", attribute);
  if (attribute < kFirstScale) return visit(product.scale_modes[attribute - kFirstScaleMode]);
  visit(product.scales[attribute - kFirstScale]);
}

}  // namespace

ProductDescriptor ProductDescriptor::with_latest_batches() const {
  ProductDescriptor now = *this;
  const std::array matrices{&now.w, &now.x, &now.c, &now.y};
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    const MatrixDescriptor source = latest(sources[i], *matrices[i]);
    matrices[i]->batch = source.batch;
    matrices[i]->batch_stride = source.batch_stride;
  }
  if (now.w.batch != now.c.batch || now.x.batch != now.c.batch) {
    refuse("A, B and C must have one number of batches. A batch stride of 0 shares a matrix.");
  }
  now.y.batch = now.c.batch;
  return now;
}

/// On an H100, NVIDIA's library fails on block scales of A and B, and leaves any other scale out of the result.
void ProductDescriptor::refuse_scales() const {
  if (std::ranges::count(scale_modes, kNoScale) == kScales) return;
  throw Refusal(std::max(scale_modes[0], scale_modes[1]) > kOneScale ? kInternalError : kNotSupported,
                "sievemm has no scale modes. Put the scales into alpha and beta.");
}

Status cusparseLtMatmulDescriptorInit(const Opaque* handle, Opaque* matmul, int op_a, int op_b, const Opaque* mat_a,
                                      const Opaque* mat_b, const Opaque* mat_c, const Opaque* mat_d, int compute) {
  return call(__func__, handle, [&] {
    const MatrixDescriptor a = object_in<MatrixDescriptor>(mat_a, "matA").along_k(true, op_a);
    const MatrixDescriptor b = object_in<MatrixDescriptor>(mat_b, "matB").along_k(false, op_b);
    const MatrixDescriptor& c = object_in<MatrixDescriptor>(mat_c, "matC");
    const MatrixDescriptor& d = object_in<MatrixDescriptor>(mat_d, "matD");
    if (a.is_structured == b.is_structured || c.is_structured || d.is_structured) {
      refuse("Either A or B must be structured, and the other three matrices dense.");
    }
    const ProductDescriptor product =
        a.is_structured ? ProductDescriptor{true, a, b, c.transposed(), d.transposed(), {mat_a, mat_b, mat_c, mat_d}}
                        : ProductDescriptor{false, b, a, c, d, {mat_b, mat_a, mat_c, mat_d}};
    check_shapes(product);
    check_types(product, compute);
    set_up(matmul, product.with_latest_batches());
  });
}

Status cusparseLtMatmulDescSetAttribute(const Opaque* handle, Opaque* matmul, int attribute, const void* data,
                                        std::size_t bytes) {
  return call(__func__, handle, [&] {
    ProductDescriptor changed = object_in<ProductDescriptor>(matmul);
    with_attribute(changed, attribute, [&](auto& value) { read_attribute(value, data, bytes); });
    check_attribute(changed, attribute);
    for (int* flag : {&changed.relu, &changed.gelu, &changed.alpha_vector, &changed.beta_vector})
      *flag = *flag != 0 ? 1 : 0;
    if (attribute == kGeluScale) changed.gelu = 1;
    changed.alpha_vector |= changed.beta_vector;
    set_up(matmul, changed);
  });
}

Status cusparseLtMatmulDescGetAttribute(const Opaque* handle, const Opaque* matmul, int attribute, void* data,
                                        std::size_t bytes) {
  return call(__func__, handle, [&] {
    with_attribute(object_in<ProductDescriptor>(matmul), attribute,
                   [&](auto value) { write_attribute(value, data, bytes); });
  });
}

}  // namespace sievemm::sparse_lt
