// The module sievemm._core: the C++ API, nearly as it is. What Python users see is built on it in python/sievemm.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "sievemm/matmul.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm::python {

namespace nb = nanobind;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Python passes pointers and streams as integers.
using Address = std::uintptr_t;
inline void* pointer(Address address) { return reinterpret_cast<void*>(address); }  // NOLINT(performance-no-int-to-ptr)

/// Python passes a device as PyTorch numbers it: a GPU's index, or -1 for the CPU.
inline Device device_at(int index) { return index < 0 ? cpu() : cuda(index); }
inline int index_of(Device device) { return device.is_cuda() ? device.index : -1; }

/// Keeps a Python object alive for C++ code, which may drop it on any thread and without the GIL.
std::shared_ptr<void> hold(nb::object owner);

/// _core.Tensor
struct Array {
  ConstTensor tensor;
  bool writable = false;

  Array(ConstTensor elements, bool may_write = false) : tensor(std::move(elements)), writable(may_write) {}
  Array(const Tensor& elements) : Array(elements, true) {}

  /// Throws InputError unless it is writable.
  MutableTensorView output() const;
};

/// _core.Terms: RunOptions, and the tensors that they point to.
struct Terms {
  RunOptions options;
  std::vector<ConstTensor> tensors;
};

Precision parse_precision(std::string_view text);

void bind_tensor(nb::module_& module);
void bind_matrix(nb::module_& module);
void bind_quantized(nb::module_& module);
void bind_weight(nb::module_& module);
void bind_experts(nb::module_& module);
void bind_product(nb::module_& module);
void bind_reports(nb::module_& module);
void bind_files(nb::module_& module);
void bind_checkpoint(nb::module_& module);

}  // namespace sievemm::python
