#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "sievemm/tensor.hpp"

namespace sievemm::io {

/// A whole file, mapped for reading. Copies, and the tensors that it hands out, share the mapping.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  /// A file that was unpacked into `memory`.
  MappedFile(std::string_view bytes, std::shared_ptr<const void> memory) : bytes_(bytes), mapping_(std::move(memory)) {}

  std::string_view bytes() const { return bytes_; }

  /// The row-major tensor that starts at `offset`, which the caller has checked to lie inside the file.
  ConstTensor tensor_at(std::size_t offset, DType dtype, const Shape& shape) const;
  /// The row-major tensor that fills the file from `offset` to its end. Refuses any other length.
  ConstTensor tensor_from(std::size_t offset, DType dtype, const Shape& shape) const;

 private:
  std::string_view bytes_;
  std::shared_ptr<const void> mapping_;
};

/// The same tensor, whose mapped pages stop counting as the process's memory when its last copy goes.
ConstTensor leased(const ConstTensor& tensor);

/// No format promises alignment. Returns a contiguous tensor itself, or a copy if its elements are misaligned.
ConstTensor aligned(const ConstTensor& tensor);

}  // namespace sievemm::io
