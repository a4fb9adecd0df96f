// A whole layer of experts.
#include <nanobind/stl/array.h>
#include <nanobind/stl/variant.h>

#include <array>
#include <variant>

#include "bindings.hpp"
#include "sievemm/experts.hpp"

namespace sievemm::python {
namespace {

/// A name, or the three numbers of a ClampedSwiglu.
using NameOrSwiglu = std::variant<std::string, std::array<float, 3>>;

void make_experts(Experts* self, const Weight& gate_up, const Weight& down, const NameOrSwiglu& given) {
  if (const auto* numbers = std::get_if<1>(&given)) {
    new (self) Experts(gate_up, down, ClampedSwiglu{(*numbers)[0], (*numbers)[1], (*numbers)[2]});
  } else {
    new (self) Experts(gate_up, down, parse_activation(std::get<0>(given)));
  }
}

std::optional<ConstTensor> tensor_in(const std::optional<Array>& array) {
  return array ? std::optional<ConstTensor>(array->tensor) : std::nullopt;
}

void run_experts(const Experts& layer, const Array& x, const Array& ids, const Array& shares, const Array& y,
                 const std::optional<Array>& gate_up_bias, const std::optional<Array>& down_bias, Address workspace,
                 std::size_t workspace_bytes, Address stream) {
  layer.with_biases({tensor_in(gate_up_bias), tensor_in(down_bias)})
      .run(x.tensor, ids.tensor, shares.tensor, y.output(), {pointer(workspace), workspace_bytes}, pointer(stream));
}

}  // namespace

void bind_experts(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Experts>(module, "Experts")
      .def("__init__", make_experts, WithoutGil())
      .def("workspace_bytes", &Experts::workspace_bytes, WithoutGil())
      .def("run", run_experts, "x"_a, "ids"_a, "shares"_a, "y"_a, "gate_up_bias"_a.none(), "down_bias"_a.none(),
           "workspace"_a, "workspace_bytes"_a, "stream"_a, WithoutGil());
}

}  // namespace sievemm::python
