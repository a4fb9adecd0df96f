#include "core/archive.hpp"

#include <utility>

#include "core/arithmetic.hpp"
#include "core/fail.hpp"

namespace sievemm {
namespace {

void require_enough(bool has_enough) {
  if (!has_enough) refuse("The buffer ends before its weights do. Pass all the bytes that were written.");
}

}  // namespace

Archive::Archive(std::string fields, ConstTensor blocks)
    : device_(blocks.device), fields_(std::move(fields)), source_(std::move(blocks)) {}

void Archive::block(std::shared_ptr<const void>& memory, std::int64_t bytes) {
  if (source_) {
    require_enough(bytes >= 0 && bytes <= source_->size() - next_block_);
    memory = {source_->owner, source_->as<char>() + next_block_};
  } else {
    blocks_.push_back({next_block_, ConstTensor({memory.get(), DType::u8, {bytes}, device_}, memory)});
  }
  next_block_ += round_up(bytes, kBlockAlignment);
}

std::size_t Archive::count(std::size_t written) {
  bytes(&written, sizeof written);
  require_enough(!source_ || written <= fields_.size() - next_field_);
  return written;
}

void Archive::bytes(void* data, std::size_t size) {
  if (!source_) {
    fields_.append(static_cast<const char*>(data), size);
    return;
  }
  require_enough(size <= fields_.size() - next_field_);
  next_field_ += fields_.copy(static_cast<char*>(data), size, next_field_);
}

}  // namespace sievemm
