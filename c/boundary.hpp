// What every function of the C API does at its edge: it reads the caller's structs, and lets no exception pass.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/fail.hpp"
#include "sievemm/sievemm.h"
#include "sievemm/sievemm.hpp"

// NOLINTBEGIN(readability-identifier-naming): the header names them
struct sievemm_matrix {
  std::vector<sievemm::Matrix> matrices;  ///< at least one
  bool is_batch;
};

struct sievemm_weight {
  sievemm::Weight weight;
};
// NOLINTEND(readability-identifier-naming)

namespace sievemm::c {

/// For a catch block. Keeps the message for sievemm_last_error().
sievemm_status status_of_exception(const char* function) noexcept;

template <class Work>
sievemm_status guarded(const char* function, const Work& work) noexcept {
  try {
    work();
    return SIEVEMM_OK;
  } catch (...) {
    return status_of_exception(function);
  }
}

template <class T>
T& required(T* pointer, std::string_view what) {
  if (pointer == nullptr) refuse("{} is null. Pass one.", what);
  return *pointer;
}

/// Makes nothing unless there is a place for it.
template <class Handle, class Make>
void create(Handle** place, const Make& make) {
  Handle*& result = required(place, "The place for the result");
  result = std::make_unique<Handle>(make()).release();
}

void check_struct_size(std::size_t size, std::string_view what);

/// An older caller's struct lacks the last fields, which are then zero. A newer one's has more, which must be.
template <class Struct>
Struct read(const Struct* given, std::string_view what) {
  Struct known{};
  if (given == nullptr) return known;
  check_struct_size(given->struct_size, what);
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  const std::size_t shared = std::min(given->struct_size, sizeof known);
  if (std::any_of(bytes + shared, bytes + given->struct_size, [](unsigned char byte) { return byte != 0; })) {
    refuse("{} sets a field that sievemm {} does not have. Leave it zero, or use a later library.", what,
           sievemm_version());
  }
  std::memcpy(&known, given, shared);
  return known;
}

/// Fills as much as the caller's struct has, and keeps its size.
template <class Struct, class Make>
void write(Struct* place, const Make& make) {
  const std::size_t size = required(place, "The result").struct_size;
  check_struct_size(size, "The result");
  Struct result = make();
  result.struct_size = size;
  std::memset(place, 0, size);
  std::memcpy(place, &result, std::min(size, sizeof result));
}

/// The C++ enumerator whose constant this is. Theirs count from `first`, in the same order.
template <class Enum>
Enum enumerator(std::int32_t constant, std::int32_t first, Enum last, std::string_view what) {
  if (constant < first || constant > first + static_cast<int>(last)) {
    refuse("{} is {}, which sievemm.h has no name for. Use one of its constants.", what, constant);
  }
  return static_cast<Enum>(constant - first);
}

DType dtype_of(sievemm_dtype dtype, std::string_view what);
Device device_of(sievemm_device device, std::string_view what);
Precision precision_of(std::int32_t precision);
Activation activation_of(std::int32_t activation);
MutableTensorView view_of(const sievemm_tensor* tensor, std::string_view what);
std::optional<ConstTensor> optional_tensor(const sievemm_tensor* tensor, std::string_view what);
RunOptions run_options_of(const sievemm_run_options* options);

/// Of a tensor with 2 or 3 dimensions, and of a Matrix that may be a quantised stack.
sievemm_matrix held_matrices(const ConstTensor& tensor, Stream stream);
sievemm_matrix held_matrices(const Matrix& matrix);

/// Without what only a weight has.
sievemm_description description_of(std::int64_t batch, std::int64_t rows, std::int64_t columns, DType dtype,
                                   Device device, std::optional<WeightFormat> format);

}  // namespace sievemm::c
