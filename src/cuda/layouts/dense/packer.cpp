#include "cuda/layouts/dense/packer.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "cuda/passes/dense_pass.hpp"
#include "cuda/passes/strided_copy.hpp"
#include "cuda/runtime/tensor_map.hpp"

namespace sievemm::gpu::dense_packer {
namespace {

int element_bytes(DType dtype) { return bit_width(dtype) / 8; }

std::int64_t tight_pitch(DType dtype, std::int64_t columns) {
  return round_up(byte_size(dtype, std::max<std::int64_t>(columns, 1)), kMapAlignment);
}

KernelSource scanner(DType dtype) { return {"cuda/layouts/dense/scan.cuh", instance("scan_dense", dtype)}; }

void scan(const TensorView& dense, void* result, void* census, Stream stream) {
  with_nonzero_bits(dense.dtype, [&]<class Word>(Word nonzero_bits) {
    const kernels::CutMatrix runs = cut(dense, Pattern::two_of_four, 1, kernels::kRunColumns<Word>);
    Kernel(dense.device, scanner(dense.dtype))
        .launch(threads_for(runs.pieces, dense.device), stream, runs, nonzero_bits, result, census);
  });
}

PackedTiles describe(const TensorView& rows, std::shared_ptr<const void> memory, Stream stream) {
  const std::int64_t tight = tight_pitch(rows.dtype, rows.shape[1]);
  TileIndex index{.layout = Layout::dense,
                  .dtype = rows.dtype,
                  .rows = rows.shape[0],
                  .columns = rows.shape[1],
                  .tiles_bytes = rows.shape[0] * tight,
                  .pitch = rows.shape[0] > 1 ? byte_size(rows.dtype, rows.strides[0]) : tight};
  index.nonzeros = static_cast<std::int64_t>(take_census(rows.device, stream, [&](void* census) {
                                               if (rows.size() > 0) scan(rows, nullptr, census, stream);
                                             }).nonzeros);
  return {std::make_shared<const TileIndex>(std::move(index)), std::move(memory), rows.device};
}

}  // namespace

std::int64_t packed_bytes(const Matrix& matrix) {
  return matrix.rows() * tight_pitch(matrix.dtype(), matrix.columns());
}

bool is_usable(const TensorView& dense, Device device) {
  return dense.device == device && dense.size() > 0 &&
         is_mappable({dense.data, dense.strides[0], dense.strides[1]}, element_bytes(dense.dtype), dense.shape[0]);
}

PackedTiles borrow(const ConstTensor& dense, Stream stream) {
  PackedTiles packed = describe(dense, {dense.owner, dense.data}, stream);
  packed.borrowed = true;
  return packed;
}

PackedTiles copy_into_rows(const TensorView& dense, Device device, const Allocator& allocator, Stream stream) {
  const std::int64_t pitch = tight_pitch(dense.dtype, dense.shape[1]);
  const std::shared_ptr<void> memory = allocator(dense.shape[0] * pitch, device);
  const MutableTensorView rows(memory.get(), dense.dtype, dense.shape, {pitch / element_bytes(dense.dtype), 1}, device);
  Tensor moved;
  if (dense.shape[1] == 0) {
    // With k = 0 a kernel still takes a k-tile, and reads these zeros.
    copy(zeros(DType::u8, {dense.shape[0] * pitch}), {memory.get(), DType::u8, {dense.shape[0] * pitch}, device},
         stream);
  } else if (dense.contiguous() && rows.contiguous()) {
    copy(dense, rows, stream);
  } else {
    if (dense.device != device) moved = copy_to(dense, device, stream);
    const TensorView& source = dense.device != device ? TensorView(moved) : dense;
    StridedCopy(device, element_bytes(dense.dtype))({source.data, source.strides[0], source.strides[1]}, dense.shape[0],
                                                    dense.shape[1], rows.data, rows.strides[0], stream);
  }
  return describe(rows, memory, stream);
}

TensorView view_of(const PackedTiles& packed) {
  const TileIndex& index = *packed.index;
  return {packed.memory.get(),
          index.dtype,
          {index.rows, index.columns},
          {index.pitch / element_bytes(index.dtype), 1},
          packed.device};
}

void expand(const PackedTiles& packed, void* dense, Stream stream) { scan(view_of(packed), dense, nullptr, stream); }

std::vector<KernelSource> sources(DType dtype) { return {scanner(dtype)}; }

}  // namespace sievemm::gpu::dense_packer
