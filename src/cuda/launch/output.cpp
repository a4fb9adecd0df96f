#include "cuda/launch/output.hpp"

#include "cuda/plan/types.hpp"

namespace sievemm::gpu {
namespace {

constexpr std::int64_t kL2Bytes = 50 << 20;  // an H100's

bool can_pair(const Product& product) {
  return !product.terms.gated && product.groups.y_skip % 2 == 0 &&
         reinterpret_cast<std::uintptr_t>(product.y.data) % byte_size(product.y_dtype, 2) == 0;
}

bool stores_pairs(const Product& product, std::int64_t rows) {
  const bool even_pitch = product.tokens == 1 || product.y.row_stride % 2 == 0;
  return rows % 2 == 0 && product.y.column_stride == 1 && even_pitch && can_pair(product);
}

bool stores_token_pairs(const Product& product) {
  const bool starts_even = product.groups.ends == nullptr && product.tokens / product.groups.count % 2 == 0;
  return bit_width(product.y_dtype) == 16 && product.y.row_stride == 1 && product.y.column_stride % 2 == 0 &&
         starts_even && can_pair(product);
}

}  // namespace

kernels::StridedMatrix matrix_of(Strided<const void> matrix, DType dtype, std::int64_t matrix_skip) {
  return {const_cast<void*>(matrix.data), matrix.row_stride, matrix.column_stride, matrix_skip, kernel_type(dtype)};
}

kernels::Output output_of(const Product& product, std::int64_t rows) {
  const epilogue::Terms& terms = product.terms;
  const bool scales_output = terms.out_scale.values != nullptr || terms.out_scale.number != 1;
  return {.y = matrix_of({product.y.data, product.y.row_stride, product.y.column_stride}, product.y_dtype,
                         product.groups.y_skip),
          .bias = matrix_of({product.bias, product.bias_matrix_stride, product.bias_stride}, product.bias_dtype),
          .c = matrix_of(product.c, product.c_dtype, product.groups.c_skip),
          .terms = terms,
          .rows = static_cast<kernels::u32>(rows),
          .tokens = static_cast<kernels::u32>(product.tokens),
          .stores_pairs = stores_pairs(product, rows),
          .stores_token_pairs = stores_token_pairs(product),
          .stores_accumulators = product.sums_are_final && product.y_dtype == DType::s32,
          .outgrows_l2 = byte_size(product.y_dtype, rows * product.tokens) > kL2Bytes,
          .has_later_terms = product.c.data != nullptr || terms.activation != epilogue::Curve::none || terms.gated ||
                             scales_output || terms.clamps,
          .is_plain = product.sums_are_final &&
                      kernel_type(product.y_dtype) == kernels::usual_y_type(kernel_type(product.x_dtype)) &&
                      stores_pairs(product, rows)};
}

}  // namespace sievemm::gpu
