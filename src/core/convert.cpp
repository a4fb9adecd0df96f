#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "core/allocation.hpp"
#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"
#include "core/parallel.hpp"
#include "core/transpose.hpp"
#include "core/view.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm {
namespace {

// A multiple of 8 elements, so that no two chunks share a byte.
constexpr std::int64_t kChunk = 1 << 16;

/// Converts elements [first, last) and returns `last`, or stops at the first that is refused and returns its number.
std::int64_t convert_chunk(const TensorView& source, const Tensor& result, std::int64_t first, std::int64_t last) {
  const int source_width = bit_width(source.dtype);
  const int result_width = bit_width(result.dtype);
  const std::int64_t row_length = source.rank() > 0 ? source.shape.back() : 1;
  const std::int64_t step = source.rank() > 0 ? source.strides.back() : 1;
  for (std::int64_t index = first; index < last;) {
    const std::int64_t row_end = std::min(last, round_up(index + 1, row_length));
    for (std::int64_t offset = element_offset(source, index); index < row_end; ++index, offset += step) {
      std::optional<std::uint64_t> bits = load_bits(source.data, source_width, offset);
      if (source.dtype != result.dtype) bits = recode(source.dtype, result.dtype, *bits);
      if (!bits) return index;
      store_bits(result.data, result_width, index, *bits);
    }
  }
  return last;
}

/// Threads share it, as clearing the fresh pages takes longer than the copy.
void copy_bytes(const char* from, std::int64_t bytes, char* to) {
  constexpr std::int64_t kPiece = 2 << 20;
#pragma omp parallel for num_threads(team_if(bytes > kPiece))
  for (std::int64_t first = 0; first < bytes; first += kPiece) {
    std::memcpy(to + first, from + first, std::min(kPiece, bytes - first));
  }
}

/// From a column-major matrix whose elements are whole bytes, in blocks that suit the caches.
void copy_transposed(const TensorView& source, const Tensor& result) {
  constexpr std::int64_t kBlock = 64;
  const int bytes = bit_width(source.dtype) / 8;
  const std::int64_t rows = source.shape[0];
  const std::int64_t columns = source.shape[1];
  const std::int64_t pitch = source.strides[1];
#pragma omp parallel for num_threads(team_if(rows* columns > kChunk))
  for (std::int64_t top = 0; top < rows; top += kBlock) {
    for (std::int64_t left = 0; left < columns; left += kBlock) {
      transpose(bytes, {source.as<char>() + (left * pitch + top) * bytes, pitch}, std::min(kBlock, columns - left),
                std::min(kBlock, rows - top), {result.as<char>() + (top * columns + left) * bytes, columns});
    }
  }
}

}  // namespace

Tensor convert(const TensorView& source, DType dtype) {
  require_well_formed(source, "The tensor to convert");
  if (source.device.is_cuda()) {
    refuse("The tensor to convert is on {}, and only host tensors convert. Use copy_to() first.", name(source.device));
  }
  Tensor result = uninitialized(dtype, source.shape);
  const std::int64_t count = source.size();
  if (count == 0) return result;
  if (source.dtype == dtype && source.contiguous()) {
    copy_bytes(source.as<char>(), byte_size(dtype, count), result.as<char>());
    return result;
  }
  if (source.dtype == dtype && source.rank() == 2 && source.strides[0] == 1 && bit_width(dtype) >= 8) {
    copy_transposed(source, result);
    return result;
  }
  // An opaque type is refused here, since an exception can't leave the parallel loop.
  if (source.dtype != dtype) encode(dtype, decode(source.dtype, 0));

  std::int64_t misfit = count;
#pragma omp parallel for reduction(min : misfit) num_threads(team_if(count > kChunk))
  for (std::int64_t first = 0; first < count; first += kChunk) {
    const std::int64_t last = std::min(count, first + kChunk);
    const std::int64_t reached = convert_chunk(source, result, first, last);
    if (reached < last) misfit = std::min(misfit, reached);
  }
  if (misfit < count) {
    const std::uint64_t bits = load_bits(source.data, bit_width(source.dtype), element_offset(source, misfit));
    refuse_to_recode(source.dtype, dtype, bits, fmt::format("{}", fmt::join(coordinates(source.shape, misfit), ", ")));
  }
  return result;
}

}  // namespace sievemm
