#include "cli/tensors/chooser.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "core/fail.hpp"
#include "io/checkpoint/scales.hpp"
#include "sparsity/elements.hpp"

namespace sievemm::cli {
namespace {

bool matches(const std::string& glob, const std::string& tensor_name) {
  return glob == tensor_name || fnmatch(glob.c_str(), tensor_name.c_str(), 0) == 0;
}

bool matches_any(const std::vector<std::string>& globs, const std::string& tensor_name) {
  return std::ranges::any_of(globs, [&](const std::string& glob) { return matches(glob, tensor_name); });
}

Option::Setter append_to(std::vector<std::string>& globs) {
  return [&globs](const std::string& glob) { globs.push_back(glob); };
}

bool looks_like_weights(const StoredTensor& tensor) {
  const DType dtype = dtype_of(tensor);
  const auto long_sides = std::ranges::count_if(shape_of(tensor), [](std::int64_t size) { return size != 1; });
  return (element_format(dtype).is_float() || dtype == DType::s8) && long_sides >= 2;
}

}  // namespace

std::vector<Option> Chooser::options() {
  std::vector<Option> all = filters();
  all.insert(all.begin(),
             required({"W", "PATH[:NAME]", "A matrix, a whole file of tensors, or a checkpoint folder", into(spec_)}));
  return all;
}

std::vector<Option> Chooser::filters() {
  return {
      repeatable({"--include", "GLOB", "Take only matrices with such a name, as in '*.mlp.*'; may be repeated",
                  append_to(include_)}),
      repeatable({"--exclude", "GLOB", "Leave tensors with such a name alone; may be repeated", append_to(exclude_)})};
}

Source Chooser::open(const std::string& spec, const Report& report) {
  Source input(spec);
  const std::vector<std::string> names = input.names();
  alone_ = names.size() == 1;
  const auto is_used = [&](const std::string& glob) {
    return std::ranges::any_of(names, [&](const std::string& tensor_name) { return matches(glob, tensor_name); });
  };
  constexpr std::string_view kRule = "A pattern matches the whole name, and * stands for any text.";
  for (const std::string& glob : include_) {
    if (!is_used(glob)) refuse("{}: --include '{}' matches no tensor. {}", input.path(), glob, kRule);
  }
  // Only a note, so that one list of exclusions serves every shard of a model.
  for (const std::string& glob : exclude_) {
    if (!is_used(glob)) report.note(fmt::format("{}: --exclude '{}' matches no tensor. {}", input.path(), glob, kRule));
  }
  return input;
}

bool Chooser::is_wanted(const Source& input, const std::string& tensor_name, const StoredTensor& tensor,
                        Taken taken) const {
  const bool by_layer = input.is_model() && taken != Taken::everything;
  const bool only_weights = by_layer || taken == Taken::weights || taken == Taken::experts;
  if (!only_weights || (alone_ && !by_layer)) return include_.empty() || matches_any(include_, tensor_name);
  // '*.mlp.*' means the layers, and neither their scales nor a router.
  if (io::is_scale(tensor_name) || (by_layer && input.checkpoint()->is_router(tensor_name))) {
    return std::ranges::count(include_, tensor_name) > 0;
  }
  if (!include_.empty()) {
    if (by_layer && !looks_like_weights(tensor)) return std::ranges::count(include_, tensor_name) > 0;
    return matches_any(include_, tensor_name);
  }
  if (!looks_like_weights(tensor)) return false;
  return !by_layer || input.stack(tensor_name) || input.checkpoint()->is_linear(tensor_name, tensor);
}

bool Chooser::is_named(const std::string& tensor_name) const {
  return (include_.empty() || matches_any(include_, tensor_name)) && !matches_any(exclude_, tensor_name);
}

bool Chooser::takes(const Source& input, const std::string& tensor_name, const StoredTensor& tensor, Taken taken) {
  if (!is_wanted(input, tensor_name, tensor, taken)) return false;
  if (!is_numeric(dtype_of(tensor)) || matches_any(exclude_, tensor_name)) return false;
  const bool fits = std::holds_alternative<Matrix>(tensor) || (taken != Taken::weights && input.stack(tensor_name));
  any_chosen_ |= fits;
  if (!fits && looks_like_weights(tensor)) too_many_dimensions_.push_back(tensor_name);
  return fits;
}

void Chooser::require_some(const Source& input, const Report& report) const {
  if (!any_chosen_) {
    // Each says so if the tensor's rank is at fault.
    if (alone_) input.read_matrix(input.only_name());
    if (!too_many_dimensions_.empty()) input.read_matrix(too_many_dimensions_[0]);
    refuse(
        "{}: No {} is chosen. `sievemm inspect` lists the tensors, and --include and --exclude "
        "choose among them.",
        input.path(), input.is_model() ? "linear layer" : "matrix of real numbers");
  }
  if (too_many_dimensions_.empty()) return;
  report.note(fmt::format("{}: Tensors of more than two dimensions are passed over: {}, starting with '{}'.",
                          input.path(), too_many_dimensions_.size(), too_many_dimensions_[0]));
}

}  // namespace sievemm::cli
