#pragma once

#include "sievemm/tensor.hpp"

namespace sievemm {

/// What a user is told of std::bad_alloc.
constexpr const char* kOutOfMemory = "Out of memory. Free some, raise the limit on it, or use fewer threads.";

/// A row-major host tensor, aligned to 64 bytes, whose elements are not set. It is for those who write all of it: a
/// large one lies in huge pages, so one write takes 2 MiB of memory. zeros() takes memory only where it is written.
Tensor uninitialized(DType dtype, Shape shape);

}  // namespace sievemm
