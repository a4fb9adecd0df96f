#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <memory>

#include "core/arithmetic.hpp"
#include "core/element.hpp"
#include "core/fail.hpp"

namespace sievemm::cpu_backend {

/// An array that starts as NaN and ends `gap` bytes before a page that can't be touched, so an overrun crashes.
class FencedArray {
 public:
  FencedArray(DType dtype, std::int64_t count, std::int64_t gap = 0) : dtype_(dtype) {
    const std::int64_t page = sysconf(_SC_PAGESIZE);
    const std::int64_t bytes = byte_size(dtype, count) + gap;
    const std::int64_t open = round_up(bytes, page);
    void* start = mmap(nullptr, open + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) fail("Could not map {} bytes.", open);
    mapping_.reset(start, [=](void* mapping) { munmap(mapping, open + 2 * page); });
    char* first_open = static_cast<char*>(start) + page;
    mprotect(first_open, open, PROT_READ | PROT_WRITE);
    std::memset(first_open, 0xff, open);
    data_ = first_open + open - bytes;
  }

  template <class T = void>
  T* data() const {
    return static_cast<T*>(data_);
  }
  double get(std::int64_t index) const { return decode(dtype_, load_bits(data_, bit_width(dtype_), index)); }
  void set(std::int64_t index, double value) {
    store_bits(data_, bit_width(dtype_), index, encode(dtype_, value).value());
  }

 private:
  DType dtype_;
  std::shared_ptr<void> mapping_;
  void* data_ = nullptr;
};

}  // namespace sievemm::cpu_backend
