#include "reading.hpp"

#include <algorithm>

#include "core/numbers.hpp"
#include "harness.hpp"
#include "sievemm/quantize.hpp"
#include "sievemm/statistics.hpp"

namespace sievemm::fuzz {
namespace {

constexpr std::int64_t kMaxExpanded = 1 << 12;
constexpr std::int64_t kMaxTensorBytes = 1 << 12;

void use_matrix(const Matrix& matrix) {
  const std::int64_t rows = matrix.rows();
  const std::int64_t columns = matrix.columns();
  require(rows <= 2 * io::kMaxUnbacked, "rows are backed by the file");
  if (rows > kMaxExpanded) return;
  const std::int64_t nonzeros = statistics(matrix).nonzeros;
  if (std::max<std::int64_t>(rows, 1) * columns > kMaxExpanded) return;
  if (is_quantized(matrix)) return use_matrix(dequantize(matrix, DType::f64));
  const Tensor line = zeros(matrix.dtype(), {columns});
  std::int64_t in_rows = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    matrix.read_row(row, 0, columns, line.data);
    in_rows += tensor_statistics(line).nonzeros;
  }
  require(in_rows == nonzeros, "the rows hold every nonzero");
  require(tensor_statistics(to_dense(matrix)).nonzeros == nonzeros, "the dense form holds every nonzero");
}

}  // namespace

ConstTensor take_tensor(std::string_view words, std::string_view& data) {
  const DType dtype = parse_dtype(take_until(words, ' '));
  Shape shape;
  while (!words.empty()) shape.push_back(parse_number<std::int64_t>(take_until(words, ' ')).value_or(0));
  io::require_backed_rows(shape);  // as the container does
  if (io::bytes_of(dtype, shape) > kMaxTensorBytes) refuse("The tensor would slow the search.");
  const auto bytes = std::make_shared<std::vector<char>>(std::max<std::int64_t>(io::bytes_of(dtype, shape), 1));
  data.remove_prefix(data.copy(bytes->data(), io::bytes_of(dtype, shape)));
  return ConstTensor({bytes->data(), dtype, shape}, bytes);
}

void use(const StoredTensor& tensor) {
  if (const auto* matrix = std::get_if<Matrix>(&tensor)) return use_matrix(*matrix);
  const auto& plain = std::get<ConstTensor>(tensor);
  const auto alignment = static_cast<std::uintptr_t>(std::max(1, bit_width(plain.dtype) / 8));
  require(reinterpret_cast<std::uintptr_t>(plain.data) % alignment == 0, "elements are aligned");
  convert(plain, plain.dtype);
  if (plain.rank() == 2) use_matrix(plain);
}

void use_each(const io::Contents& contents) {
  for (const auto& [tensor_name, read] : contents.tensors) {
    try {
      use(read());
    } catch (const InputError&) {
      continue;
    }
  }
}

}  // namespace sievemm::fuzz
