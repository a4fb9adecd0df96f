#include "io/formats/npz.hpp"

#include <map>
#include <optional>

#include "core/context.hpp"
#include "io/formats/npy.hpp"
#include "io/formats/scipy_sparse.hpp"
#include "io/formats/zip.hpp"
#include "io/json_text.hpp"

namespace sievemm::io {
namespace {

using Arrays = std::map<std::string, ZipMember>;

Arrays list_arrays(const MappedFile& file) {
  constexpr std::string_view kExtension = ".npy";
  Arrays arrays;
  for (const ZipMember& member : list_zip(file)) {
    std::string array_name = as_utf8(std::string(member.name));
    if (array_name.ends_with(kExtension)) array_name.resize(array_name.size() - kExtension.size());
    if (!arrays.emplace(array_name, member).second) refuse("It holds '{}' twice. Save it again.", array_name);
  }
  return arrays;
}

ConstTensor read_array(const ZipMember& member) { return read_npy(unpack_npy(member.open())); }

/// SciPy's name for the format, such as "csr". An array of numbers may be called "format" too.
std::optional<std::string> sparse_format(const Arrays& arrays) {
  if (!arrays.contains("format") || !arrays.contains("data")) return std::nullopt;
  return about("array 'format'", [&] { return read_npy_word(unpack_npy_start(arrays.at("format").open())); });
}

Matrix read_matrix(const Arrays& arrays, const std::string& format) {
  return read_scipy_sparse(format, [&](const std::string& array_name) {
    const auto array = arrays.find(array_name);
    if (array == arrays.end()) refuse("Its {} matrix lacks the array '{}'. Save it again.", format, array_name);
    return about(fmt::format("array '{}'", array_name), [&] { return read_array(array->second); });
  });
}

}  // namespace

Contents read_npz(const MappedFile& file, const std::string& matrix_name) {
  const Arrays arrays = list_arrays(file);
  Contents contents;
  if (const std::optional<std::string> format = sparse_format(arrays)) {
    contents.tensors.emplace(matrix_name, [arrays, format] { return read_matrix(arrays, *format); });
    return contents;
  }
  for (const auto& array : arrays) {
    contents.tensors.emplace(array.first, [member = array.second] { return read_array(member); });
  }
  return contents;
}

}  // namespace sievemm::io
