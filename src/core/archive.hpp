// A Weight as plain bytes: a header that lists the host's fields, then the blocks of memory that kernels read.
//
// A type names its fields once, to an Archive that either writes or reads them. Only the build that wrote the bytes
// reads them, so this is no file format.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "sievemm/tensor.hpp"

namespace sievemm {

class Archive {
 public:
  static constexpr std::int64_t kBlockAlignment = 256;

  struct Block {
    std::int64_t start;  ///< from the first block's
    ConstTensor bytes;
  };

  /// For writing.
  explicit Archive(Device device) : device_(device) {}
  /// For reading. What is read shares the memory of `blocks`.
  Archive(std::string fields, ConstTensor blocks);

  bool is_reading() const { return source_.has_value(); }
  Device device() const { return device_; }

  template <class... Fields>
  void operator()(Fields&... fields) {
    (field(fields), ...);
  }

  /// `bytes` of the device's memory.
  void block(std::shared_ptr<const void>& memory, std::int64_t bytes);

  // What has been written.
  const std::string& fields() const { return fields_; }
  std::span<const Block> blocks() const { return blocks_; }
  std::int64_t block_bytes() const { return next_block_; }

 private:
  template <class Value>
    requires std::is_trivially_copyable_v<Value>
  void field(Value& value) {
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&value);
#endif
    bytes(&value, sizeof value);
  }

  template <class Value>
  void field(std::vector<Value>& values) {
    values.resize(count(values.size()));
    for (Value& value : values) field(value);
  }

  template <class Value>
  void field(std::optional<Value>& value) {
    if (count(value ? 1 : 0) == 0) return value.reset();
    field(value ? *value : value.emplace());
  }

  /// It has no gaps.
  template <class Void>
  void field(Owning<Void>& tensor) {
    (*this)(tensor.dtype, tensor.shape);
    std::shared_ptr<const void> memory(tensor.owner, tensor.data);
    block(memory, byte_size(tensor.dtype, element_count(tensor.shape)));
    tensor = Owning<Void>({const_cast<void*>(memory.get()), tensor.dtype, tensor.shape, device_}, memory);
  }

  std::size_t count(std::size_t written);
  void bytes(void* data, std::size_t size);

  Device device_;
  std::string fields_;
  std::size_t next_field_ = 0;
  std::int64_t next_block_ = 0;
  std::vector<Block> blocks_;
  std::optional<ConstTensor> source_;
};

}  // namespace sievemm
