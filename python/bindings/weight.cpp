#include "sievemm/weight.hpp"

#include <nanobind/stl/pair.h>

#include <algorithm>
#include <array>

#include "api/support.hpp"
#include "bindings.hpp"
#include "core/fail.hpp"

namespace sievemm::python {
namespace {

constexpr std::array<std::string_view, 3> kPrecisions{"standard", "tf32", "fast_accumulation"};

/// `allocate(bytes, device)` returns an address and the object that owns the memory.
Allocator allocator_from(nb::object allocate) {
  if (allocate.is_none()) return {};
  return [function = hold(std::move(allocate))](std::size_t bytes, Device device) {
    const nb::gil_scoped_acquire gil;
    const nb::handle callable(static_cast<PyObject*>(function.get()));
    auto [address, owner] = nb::cast<std::pair<Address, nb::object>>(callable(bytes, index_of(device)));
    return std::shared_ptr<void>(hold(std::move(owner)), pointer(address));
  };
}

Weight pack(const std::vector<Matrix>& matrices, bool is_batch, int device, std::string_view layout,
            std::string_view precision, std::vector<std::int64_t> tokens, nb::object allocate, Address stream) {
  const WeightOptions options{.device = device_at(device),
                              .layout = parse_layout(layout),
                              .precision = parse_precision(precision),
                              .tokens = std::move(tokens),
                              .allocator = allocator_from(std::move(allocate)),
                              .stream = pointer(stream)};
  const nb::gil_scoped_release without_gil;
  return is_batch ? Weight(matrices, options) : Weight(matrices.at(0), options);
}

Weight from_buffer(const Array& buffer, nb::object allocate, Address stream) {
  const WeightOptions options{.allocator = allocator_from(std::move(allocate)), .stream = pointer(stream)};
  const nb::gil_scoped_release without_gil;
  return Weight::from_buffer(buffer.tensor, options);
}

std::vector<std::string_view> output_names(std::string_view weights) {
  std::vector<std::string_view> names;
  for (const DType dtype : output_types(parse_dtype(weights))) names.push_back(name(dtype));
  return names;
}

std::pair<std::string_view, std::string_view> common_names(const Matrix& matrix, std::string_view w,
                                                           std::string_view x) {
  const auto [w_dtype, x_dtype] = common_types(matrix, parse_dtype(w), parse_dtype(x));
  return {name(w_dtype), name(x_dtype)};
}

}  // namespace

Precision parse_precision(std::string_view text) {
  const auto* found = std::ranges::find(kPrecisions, text);
  if (found == kPrecisions.end()) refuse("'{}' is not a precision. Choose standard, tf32 or fast_accumulation.", text);
  return static_cast<Precision>(found - kPrecisions.begin());
}

void bind_weight(nb::module_& module) {
  nb::class_<Weight>(module, "Weight")
      .def_prop_ro("batch", &Weight::batch)
      .def_prop_ro("rows", &Weight::rows)
      .def_prop_ro("columns", &Weight::columns)
      .def_prop_ro("nonzeros", &Weight::nonzeros)
      .def_prop_ro("in_place", &Weight::in_place)
      .def_prop_ro("bytes", [](const Weight& self) { return self.bytes(); })
      .def_prop_ro("dtype", [](const Weight& self) { return name(self.dtype()); })
      .def_prop_ro("device", [](const Weight& self) { return index_of(self.device()); })
      .def_prop_ro("layout", [](const Weight& self) { return name(self.layout()); })
      .def_prop_ro("precision",
                   [](const Weight& self) { return kPrecisions.at(static_cast<std::size_t>(self.precision())); })
      .def_prop_ro(
          "format",
          [](const Weight& self) { return self.format() ? std::optional(name(*self.format())) : std::nullopt; })
      .def_prop_ro("buffer_bytes", &Weight::buffer_bytes)
      .def(
          "to_buffer",
          [](const Weight& self, const Array& buffer, Address stream) {
            self.to_buffer(buffer.output(), pointer(stream));
          },
          WithoutGil())
      .def("unpack_quantized", &Weight::unpack_quantized, WithoutGil())
      .def(
          "unpack", [](const Weight& self, Address stream) { return Array(self.unpack(pointer(stream))); },
          WithoutGil());

  module.def("pack", pack, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg());
  module.def("from_buffer", from_buffer, nb::arg(), nb::arg().none(), nb::arg());
  module.def("output_types", output_names);
  module.def("common_types", common_names);
  module.def("operand_type", [](std::string_view weights) { return name(operand_type(parse_dtype(weights))); });
}

}  // namespace sievemm::python
