#include "peers/csr_block.hpp"

#include <algorithm>
#include <limits>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"
#include "sievemm/forms.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::peers {

using Index = std::int32_t;
constexpr std::int64_t kAlignment = 256;

CsrBlock::CsrBlock(std::int64_t rows, std::int64_t entry_count)
    : entries(entry_count),
      columns(round_up(byte_size(DType::s32, rows + 1), kAlignment)),
      values(columns + round_up(byte_size(DType::s32, entries), kAlignment)) {}

CsrBlock CsrBlock::of(const Tensor& block, std::int64_t rows) {
  const TensorView last_offset(block.as<Index>() + rows, DType::s32, {1}, block.device);
  return {rows, *copy_to(last_offset, cpu()).as<Index>()};
}

Tensor csr_block(const Matrix& matrix) {
  const Matrix on_host = matrix.device().is_cuda() ? copy_to(std::get<DenseForm>(matrix.form()).values, cpu()) : matrix;
  const CsrForm csr = std::get<CsrForm>(to_form(on_host, FormKind::csr).form());
  const CsrBlock parts(matrix.rows(), csr.values.size());
  if (parts.entries == 0 || parts.entries > std::numeric_limits<Index>::max()) {
    fail("It is given from 1 to 2^31 - 1 nonzeros, and W has {}.", parts.entries);
  }
  Tensor block = zeros(DType::u8, {parts.values + byte_size(matrix.dtype(), parts.entries)});
  std::copy_n(csr.row_offsets.as<std::int64_t>(), matrix.rows(), block.as<Index>());
  block.as<Index>()[matrix.rows()] = static_cast<Index>(parts.entries);
  copy(csr.columns, {block.as<char>() + parts.columns, csr.columns.dtype, {parts.entries}});
  copy(csr.values, {block.as<char>() + parts.values, matrix.dtype(), {parts.entries}});
  return block;
}

}  // namespace sievemm::peers
