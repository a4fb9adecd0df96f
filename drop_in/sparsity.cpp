// Pruning, checking and compressing. Each function has two forms, which name the structured matrix in two ways.
#include <algorithm>
#include <vector>

#include "api/overlap.hpp"
#include "core/arithmetic.hpp"
#include "cuda/passes/pattern.hpp"
#include "cuda/runtime/driver.hpp"
#include "matmul.hpp"
#include "sievemm/bare.hpp"

namespace sievemm::sparse_lt {
namespace {

const MatrixDescriptor& structured(const Opaque* descriptor) {
  const MatrixDescriptor& matrix = object_in<MatrixDescriptor>(descriptor);
  if (matrix.dtype == DType::e2m1 || matrix.dtype == DType::s32)
    unsupported("No product takes {}.", name(matrix.dtype));
  return matrix;
}

MatrixDescriptor structured_in(const Opaque* matmul) {
  return object_in<ProductDescriptor>(matmul).with_latest_batches().w;
}

Pattern pattern_of(const MatrixDescriptor& w) {
  return w.dtype == DType::f32 ? Pattern::one_of_two : Pattern::two_of_four;
}

MutableTensorView stored_view(const MatrixDescriptor& w, const void* data, std::string_view what) {
  MutableTensorView view = w.view(data, gpu::current_device(), what);
  if (w.batch_stride == 0) view.shape[0] = 1;
  return view;
}

MutableTensorView matrix_in(const MutableTensorView& batch, std::int64_t index) {
  return {batch.as<char>() + byte_size(batch.dtype, index * batch.strides[0]),
          batch.dtype,
          {batch.shape[1], batch.shape[2]},
          {batch.strides[1], batch.strides[2]},
          batch.device};
}

void prune(const MatrixDescriptor& w, const void* in, void* out, int algorithm, Stream stream) {
  if (algorithm != kPruneTiles && algorithm != kPruneStrips) refuse("{} is not a cusparseLtPruneAlg_t.", algorithm);
  const MutableTensorView source = stored_view(w, in, "d_in");
  const MutableTensorView result = stored_view(w, out, "d_out");
  if (in != out && may_overlap(source, result)) refuse("d_out overlaps d_in without being it.");
  for (std::int64_t i = 0; i < source.shape[0]; ++i) {
    gpu::prune_pattern(matrix_in(source, i), matrix_in(result, i), pattern_of(w),
                       algorithm == kPruneTiles ? PruneMethod::tile : PruneMethod::strip, stream);
  }
}

void check_pruning(const MatrixDescriptor& w, const void* in, int* flag, Stream stream) {
  const MutableTensorView source = stored_view(w, in, "d_in");
  std::vector<TensorView> matrices;
  matrices.reserve(source.shape[0]);
  for (std::int64_t i = 0; i < source.shape[0]; ++i) matrices.emplace_back(matrix_in(source, i));
  gpu::flag_violations(matrices, pattern_of(w), not_null(flag, "d_valid"), stream);
}

/// PyTorch views what follows the values as rows of int16, so each row gets an even number of bytes.
std::size_t compressed_bytes(const MatrixDescriptor& w) { return round_up(bare_weight(w).bytes(), 2 * w.rows); }

void give_sizes(std::size_t compressed, std::size_t* compressed_size, std::size_t* scratch_size) {
  *not_null(compressed_size, "compressedSize") = compressed;
  *not_null(scratch_size, "compressedBufferSize") = 0;
}

void compress(const MatrixDescriptor& w, const void* dense, void* compressed, Stream stream) {
  const TensorView source = stored_view(w, dense, "d_dense");
  pack_bare(source, {not_null(compressed, "d_compressed"), DType::u8, {bare_weight(w).bytes()}, source.device}, stream);
}

}  // namespace

Status cusparseLtSpMMAPrune(const Opaque* handle, const Opaque* matmul, const void* in, void* out, int algorithm,
                            Stream stream) {
  return call(__func__, handle, [&] { prune(structured_in(matmul), in, out, algorithm, stream); });
}

Status cusparseLtSpMMAPrune2(const Opaque* handle, const Opaque* matrix, int is_a, int op, const void* in, void* out,
                             int algorithm, Stream stream) {
  return call(__func__, handle, [&] { prune(structured(matrix).along_k(is_a != 0, op), in, out, algorithm, stream); });
}

Status cusparseLtSpMMAPruneCheck(const Opaque* handle, const Opaque* matmul, const void* in, int* flag, Stream stream) {
  return call(__func__, handle, [&] { check_pruning(structured_in(matmul), in, flag, stream); });
}

Status cusparseLtSpMMAPruneCheck2(const Opaque* handle, const Opaque* matrix, int is_a, int op, const void* in,
                                  int* flag, Stream stream) {
  return call(__func__, handle, [&] { check_pruning(structured(matrix).along_k(is_a != 0, op), in, flag, stream); });
}

Status cusparseLtSpMMACompressedSize(const Opaque* handle, const Opaque* plan, std::size_t* compressed,
                                     std::size_t* scratch) {
  return call(__func__, handle,
              [&] { give_sizes(compressed_bytes(object_in<MatmulPlan>(plan).product.w), compressed, scratch); });
}

/// It is not told which dimension is k.
Status cusparseLtSpMMACompressedSize2(const Opaque* handle, const Opaque* matrix, std::size_t* compressed,
                                      std::size_t* scratch) {
  return call(__func__, handle, [&] {
    const MatrixDescriptor& w = structured(matrix);
    const std::int64_t either = std::max(compressed_bytes(w), compressed_bytes(w.transposed()));
    give_sizes(round_up(either, 2 * w.rows), compressed, scratch);
  });
}

Status cusparseLtSpMMACompress(const Opaque* handle, const Opaque* plan, const void* dense, void* compressed,
                               void* /*scratch*/, Stream stream) {
  return call(__func__, handle, [&] { compress(object_in<MatmulPlan>(plan).product.w, dense, compressed, stream); });
}

Status cusparseLtSpMMACompress2(const Opaque* handle, const Opaque* matrix, int is_a, int op, const void* dense,
                                void* compressed, void* /*scratch*/, Stream stream) {
  return call(__func__, handle,
              [&] { compress(structured(matrix).along_k(is_a != 0, op), dense, compressed, stream); });
}

}  // namespace sievemm::sparse_lt
