// Matrix descriptors.
#include <algorithm>

#include "cuda_data_types.hpp"
#include "descriptors.hpp"

namespace sievemm::sparse_lt {
namespace {

constexpr int kAlignment = 16;

DType dtype_of(int cuda_type) {
  const auto* known = std::ranges::find(kCudaTypes, cuda_type, &std::pair<DType, int>::second);
  if (known == kCudaTypes.end()) refuse("The cudaDataType {} is none of cuSPARSELt's types.", cuda_type);
  return known->first;
}

MatrixDescriptor described(std::int64_t rows, std::int64_t columns, std::int64_t leading, std::uint32_t alignment,
                           int type, int order, bool is_structured) {
  const DType dtype = dtype_of(type);
  if (order != kRowMajor && order != kColumnMajor) refuse("{} is not a cusparseOrder_t.", order);
  const auto [lines, length] = order == kRowMajor ? std::pair(rows, columns) : std::pair(columns, rows);
  if (lines <= 0 || length <= 0 || leading < length || leading > std::numeric_limits<std::int64_t>::max() / 8 / lines) {
    refuse(
        "The matrix is {}x{} with ld = {}. It needs sizes above 0, an ld of at least {}, and a size that memory can "
        "have.",
        rows, columns, leading, length);
  }
  if (alignment == 0 || alignment % kAlignment != 0) {
    unsupported("The alignment is {}, but it must be a multiple of {}.", alignment, kAlignment);
  }
  const int unit = (is_structured ? 2 : 1) * kAlignment / std::max(bit_width(dtype) / 8, 1);
  if (rows % unit != 0 || columns % unit != 0 || leading % unit != 0) {
    unsupported("The matrix is {}x{} with ld = {}, but in {} all three must be multiples of {}. Pad it.", rows, columns,
                leading, name(dtype), unit);
  }
  return {rows, columns, leading, dtype, order == kRowMajor, is_structured};
}

template <class Visit>
void with_attribute(MatrixDescriptor& matrix, int attribute, const Visit& visit) {
  if (attribute == kBatchCount) return visit(matrix.batch);
  if (attribute == kBatchStride) return visit(matrix.batch_stride);
  refuse("{} is not a cusparseLtMatDescAttribute_t.", attribute);
}

}  // namespace

MatrixDescriptor MatrixDescriptor::along_k(bool is_a, int op) const {
  if (op != kAsStored && op != kTransposed) refuse("The operation {} is neither NON_TRANSPOSE nor TRANSPOSE.", op);
  return is_a == (op == kAsStored) ? *this : transposed();
}

MutableTensorView MatrixDescriptor::view(const void* data, Device device, std::string_view what) const {
  if (reinterpret_cast<std::uintptr_t>(not_null(data, what)) % kAlignment != 0) {
    refuse("{} starts at {}, but it must be aligned to {} bytes.", what, data, kAlignment);
  }
  return {const_cast<void*>(data),
          dtype,
          {batch, rows, columns},
          {batch_stride, is_row_major ? leading : 1, is_row_major ? 1 : leading},
          device};
}

Status cusparseLtDenseDescriptorInit(const Opaque* handle, Opaque* matrix, std::int64_t rows, std::int64_t columns,
                                     std::int64_t leading, std::uint32_t alignment, int type, int order) {
  return call(__func__, handle,
              [&] { set_up(matrix, described(rows, columns, leading, alignment, type, order, false)); });
}

Status cusparseLtStructuredDescriptorInit(const Opaque* handle, Opaque* matrix, std::int64_t rows, std::int64_t columns,
                                          std::int64_t leading, std::uint32_t alignment, int type, int order,
                                          int sparsity) {
  return call(__func__, handle, [&] {
    if (sparsity != kHalfZeros) refuse("{} is not a cusparseLtSparsity_t.", sparsity);
    set_up(matrix, described(rows, columns, leading, alignment, type, order, true));
  });
}

Status cusparseLtMatDescriptorDestroy(const Opaque* matrix) { return destroy<MatrixDescriptor>(__func__, matrix); }

Status cusparseLtMatDescSetAttribute(const Opaque* handle, Opaque* matrix, int attribute, const void* data,
                                     std::size_t bytes) {
  return call(__func__, handle, [&] {
    MatrixDescriptor changed = object_in<MatrixDescriptor>(matrix);
    with_attribute(changed, attribute, [&](auto& value) { read_attribute(value, data, bytes); });
    if (changed.batch < 1) refuse("A batch of {} matrices is not possible. It needs 1 or more.", changed.batch);
    if (changed.batch_stride != 0 && changed.batch_stride < changed.elements()) {
      refuse("The batch stride is {}, but it must be 0 or at least a matrix's {} elements.", changed.batch_stride,
             changed.elements());
    }
    set_up(matrix, changed);
  });
}

Status cusparseLtMatDescGetAttribute(const Opaque* handle, const Opaque* matrix, int attribute, void* data,
                                     std::size_t bytes) {
  return call(__func__, handle, [&] {
    with_attribute(object_in<MatrixDescriptor>(matrix), attribute,
                   [&](auto value) { write_attribute(value, data, bytes); });
  });
}

}  // namespace sievemm::sparse_lt
