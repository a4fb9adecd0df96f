#include "cli/tensors/stored_weights.hpp"

#include <algorithm>

#include "cli/tensors/operands.hpp"
#include "core/context.hpp"
#include "io/format.hpp"
#include "sievemm/quantize.hpp"
#include "sparsity/elements.hpp"

namespace sievemm::cli {
namespace {

/// One number stands for a row of equal ones.
bool has_values(const Factor& factor, const ConstTensor& scale) {
  const ConstTensor given =
      contiguous(ConstTensor(factor.tensor.value_or(TensorView(&factor.number, DType::f32, {1}))));
  const std::int64_t count = std::max(given.size(), scale.size());
  if (given.size() != scale.size() && std::min(given.size(), scale.size()) != 1) return false;
  for (std::int64_t i = 0; i < count; ++i) {
    if (given.as<float>()[i % given.size()] != scale.as<float>()[i % scale.size()]) return false;
  }
  return true;
}

bool names_tensor(const TermFiles::Value& value, const std::string& tensor_name) {
  const auto* spec = std::get_if<std::string>(&value);
  return spec != nullptr && io::parse_spec(*spec).selector == tensor_name;
}

}  // namespace

StoredWeights::StoredWeights(const std::string& spec)
    : spec_(spec), source_(spec), name_(source_.only_name()), tensor_(source_.read(name_)) {}

bool StoredWeights::is_stored_transposed() const {
  const std::optional<ExpertStack> stack = source_.stack(name_);
  if (stack) return stack->is_transposed && is_batch();
  return source_.checkpoint() != nullptr && source_.checkpoint()->is_transposed(name_);
}

bool StoredWeights::is_transposed(bool by_user, std::int64_t k) const {
  const Shape shape = shape_of(tensor_);
  return by_user || (is_stored_transposed() && shape.size() >= 2 && shape[shape.size() - 2] == k);
}

std::vector<Matrix> StoredWeights::matrices(bool transposed) const {
  std::vector<Matrix> all = about(spec_, [&] {
    const auto* matrix = std::get_if<Matrix>(&tensor_);
    if (matrix == nullptr) return matrices_of(oriented(std::get<ConstTensor>(tensor_), transposed));
    return unstacked(transposed ? sievemm::transposed(*matrix) : *matrix);
  });
  if (all.empty()) {
    refuse("{}: W is {}, a batch of no matrices. Give it one or more.", spec_, to_string(shape_of(tensor_)));
  }
  return all;
}

bool StoredWeights::add_scale(const TermFiles& given, bool transposed, Terms& terms) const {
  const std::optional<LayerScales> scales = source_.checkpoint() != nullptr ? source_.scales(name_) : std::nullopt;
  if (!scales) return false;
  if (scales->weight.size() > 1 && transposed != is_stored_transposed()) {
    refuse(
        "{}: It has a scale for each of its layer's outputs, which would run along k here. Multiply it the way round "
        "that its layer does.",
        spec_);
  }
  if (given.w_scale && !has_values(terms.options.w_scale, scales->weight)) {
    refuse("{}: It comes with its scale, and --w-scale gives another. Drop that, or give a further factor as --alpha.",
           spec_);
  }
  if (!given.w_scale && names_tensor(given.alpha, name_ + "_scale")) return true;
  terms.options.w_scale = TensorView(terms.tensors.emplace_back(scales->weight));
  return true;
}

}  // namespace sievemm::cli
