// Checkpoint folders, for sievemm.torch, which leaves the shards to transformers.
#include "sievemm/checkpoint.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>

#include "bindings.hpp"
#include "core/context.hpp"
#include "io/checkpoint/config.hpp"
#include "io/checkpoint/experts.hpp"
#include "io/checkpoint/scales.hpp"
#include "io/formats/packed.hpp"
#include "io/formats/quantized.hpp"
#include "io/inputs.hpp"
#include "io/output_folder.hpp"
#include "io/tensor_file.hpp"

namespace sievemm::python {
namespace {

namespace fs = std::filesystem;
using Arrays = std::map<std::string, Array>;

Arrays as_arrays(const std::map<std::string, ConstTensor>& tensors) { return {tensors.begin(), tensors.end()}; }

void open_with(CheckpointReader* self, const fs::path& folder, const Arrays& arrays, const Metadata& metadata) {
  std::map<std::string, ConstTensor> tensors;
  for (const auto& [name, array] : arrays) tensors.emplace(name, array.tensor);
  new (self) CheckpointReader(folder, std::move(tensors), metadata);
}

std::optional<std::pair<Array, std::optional<Array>>> scales(const CheckpointReader& folder, const std::string& name) {
  const std::optional<LayerScales> found = folder.scales(name);
  if (!found) return std::nullopt;
  return std::pair<Array, std::optional<Array>>(found->weight, found->input);
}

std::string_view input_rounding(const CheckpointReader& folder, const std::string& name, const std::string& layer) {
  constexpr std::array<std::string_view, 5> kWords = {"none", "token", "tensor", "fixed", "skipped"};
  return kWords.at(static_cast<std::size_t>(folder.input_rounding(name, layer)));
}

bool are_transposed(const std::map<std::string, Shape>& stacks, std::set<std::string> model_types,
                    std::set<std::int64_t> hidden_sizes) {
  return io::are_transposed(
      {.text = "", .model_types = std::move(model_types), .hidden_sizes = std::move(hidden_sizes)}, stacks);
}

/// The tensors that stand for a matrix in a packed checkpoint, and the entry that describes a quantised one.
std::pair<Arrays, std::string> packed_parts(const std::string& name, const Matrix& matrix) {
  Metadata metadata;
  Arrays parts = as_arrays(packed_tensors(name, matrix, metadata));
  return {std::move(parts), metadata[std::string(io::kQuantizedKeys) + name]};
}

Arrays packed_stack_parts(const std::string& name, const Array& stack) {
  Arrays parts;
  io::make_each(
      io::with_placeholder(io::pack_stack(name, stack.tensor, nullptr)),
      [&](const io::Declaration& declared, const ConstTensor& tensor) { parts.emplace(declared.name, tensor); });
  return parts;
}

/// The inverse for a quantised matrix. Its tensors go by what follows its name.
Matrix from_quantized_parts(const std::string& entry, const Arrays& parts) {
  io::QuantizedPieces pieces{io::description_in("weight", entry), {}};
  for (const auto& [suffix, part] : parts) pieces.tensors.emplace(suffix, part.tensor);
  return io::from_pieces(pieces);
}

Metadata checksum_entries(const std::string& name, const Array& array) {
  Metadata metadata;
  record_checksum(name, array.tensor, metadata);
  return metadata;
}

/// `write` fills a hidden folder, whose files then take the place of the `obsolete` ones, and of those among `others`
/// that it wrote too. They are no more open than those, or than the checkpoint `source`.
void replace_checkpoint(const fs::path& path, const std::optional<fs::path>& source, std::vector<std::string> obsolete,
                        const std::vector<std::string>& others, const nb::callable& write) {
  std::vector<std::string> replaced = obsolete;
  replaced.insert(replaced.end(), others.begin(), others.end());
  std::vector<std::string> sources;
  if (source && fs::is_directory(*source)) sources.push_back(*source);
  about(path.native(), [&] {
    io::OutputFolder folder(path, sources, replaced);
    std::vector<std::string> guards = io::files_read(sources);
    for (const std::string& name : obsolete) guards.push_back(path / name);
    const auto permissions = static_cast<fs::perms>(folder.permissions_from(guards));
    write(folder.staging());
    for (const fs::directory_entry& file : fs::directory_iterator(folder.staging())) {
      fs::permissions(file, file.status().permissions() & permissions);
      const std::string name = file.path().filename();
      if (std::ranges::count(others, name) > 0) obsolete.push_back(name);
    }
    folder.commit(obsolete, io::kConfigFile);
  });
}

}  // namespace

void bind_checkpoint(nb::module_& module) {
  nb::class_<CheckpointReader, FileReader>(module, "CheckpointReader")
      .def(
          "__init__", [](CheckpointReader* self, const fs::path& spec) { new (self) CheckpointReader(spec.string()); },
          WithoutGil())
      .def("__init__", open_with, WithoutGil())
      .def("quantization", &CheckpointReader::quantization)
      .def("is_transposed", &CheckpointReader::is_transposed)
      .def("is_transposed_in_model", &CheckpointReader::is_transposed_in_model)
      .def("is_stack",
           [](const CheckpointReader& self, const std::string& name) { return self.stack(name).has_value(); })
      .def("scales", scales, WithoutGil())
      .def("input_rounding", input_rounding, WithoutGil())
      .def("input_scale",
           [](const CheckpointReader& self, const std::string& name) -> std::optional<Array> {
             return self.input_scale(name);
           })
      .def("is_quantized", &CheckpointReader::is_quantized)
      .def("real_shape", &CheckpointReader::real_shape, WithoutGil())
      .def(
          "real_values",
          [](const CheckpointReader& self, const std::string& name) -> Array {
            return self.real_values(name, DType::f32);
          },
          WithoutGil())
      .def(
          "stored_tensors",
          [](const CheckpointReader& self, const std::string& name) { return as_arrays(self.stored_tensors(name)); },
          WithoutGil())
      .def(
          "scale_tensors",
          [](const CheckpointReader& self, const std::string& name) { return as_arrays(self.scale_tensors(name)); },
          WithoutGil());

  nb::list method_files;
  for (const io::MethodFile& file : io::kMethodFiles) method_files.append(file.name);
  module.attr("METHOD_FILES") = method_files;
  module.attr("UNTRANSPOSED_KEYS") = io::kUntransposedKeys;
  module.def("names_a_checkpoint", [](const fs::path& spec) { return names_a_checkpoint(spec); });
  module.def("are_transposed", are_transposed);
  module.def("is_scale", io::is_scale);
  module.def("packed_parts", packed_parts, WithoutGil());
  module.def("packed_stack_parts", packed_stack_parts, WithoutGil());
  module.def("from_quantized_parts", from_quantized_parts, WithoutGil());
  module.def("checksum_entries", checksum_entries, WithoutGil());
  module.def("packed_config", packed_config, nb::arg(), nb::arg() = 1);
  module.def("replace_checkpoint", replace_checkpoint, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg());
}

}  // namespace sievemm::python
