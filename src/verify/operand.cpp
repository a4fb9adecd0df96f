#include "verify/operand.hpp"

#include "core/fail.hpp"
#include "core/view.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::verifier {

Format format_of(DType dtype, std::string_view what) {
  switch (dtype) {
    case DType::f16: return Format::f16;
    case DType::bf16: return Format::bf16;
    case DType::f32: return Format::f32;
    default:
      refuse("Cannot verify: {} is {}, and the verifier judges f16, bf16 and f32. Convert it to one of them.", what,
             name(dtype));
  }
}

std::int64_t row_count(const Shape& shape) { return element_count({shape.begin(), shape.end() - 1}); }

Operand::Operand(const TensorView& tensor, Device device, Stream stream)
    : values_(tensor.device == device ? ConstTensor(tensor) : ConstTensor(copy_to(tensor, device, stream))),
      offsets_(zeros(DType::s64, {row_count(tensor.shape)})) {
  if (const std::int64_t length = tensor.shape.back(); length > 0) {
    for (std::int64_t row = 0; row < offsets_.shape[0]; ++row) {
      offsets_.as<Index>()[row] = element_offset(values_, row * length);
    }
  }
  if (device.is_cuda()) offsets_ = copy_to(offsets_, device, stream);
  rows_ = {values_.data, offsets_.as<Index>(), values_.strides.back(), format_of(tensor.dtype, "A tensor")};
}

}  // namespace sievemm::verifier
