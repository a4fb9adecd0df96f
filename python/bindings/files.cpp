// Files of tensors.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include <filesystem>
#include <map>
#include <variant>

#include "bindings.hpp"
#include "sievemm/io.hpp"

namespace sievemm::python {
namespace {

using Path = std::filesystem::path;
using Stored = std::variant<Array, Matrix>;
using Tensors = std::map<std::string, Stored>;

Stored read(const FileReader& file, const std::string& name) {
  const StoredTensor stored = file.read(name);
  if (const auto* matrix = std::get_if<Matrix>(&stored)) return *matrix;
  return Array(std::get<ConstTensor>(stored));
}

std::int64_t write_file(const Path& path, const Tensors& tensors, const Metadata& metadata) {
  FileWriter file(path.string(), metadata);
  for (const auto& [name, stored] : tensors) {
    if (const auto* matrix = std::get_if<Matrix>(&stored)) {
      file.add_packed(name, *matrix);
    } else {
      file.add(name, std::get<Array>(stored).tensor);
    }
  }
  return file.commit();
}

}  // namespace

void bind_files(nb::module_& module) {
  nb::class_<FileReader>(module, "FileReader")
      .def(
          "__init__", [](FileReader* self, const Path& spec) { new (self) FileReader(spec.string()); }, WithoutGil())
      .def("names", &FileReader::names)
      .def("only_name", &FileReader::only_name)
      .def("metadata", &FileReader::metadata)
      .def("read_matrix", &FileReader::read_matrix, WithoutGil())
      .def("read", read, WithoutGil());

  module.def("write_file", write_file, WithoutGil());
}

}  // namespace sievemm::python
