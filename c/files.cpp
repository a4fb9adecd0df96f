#include <string>
#include <tuple>

#include "boundary.hpp"
#include "io/inputs.hpp"

using namespace sievemm;
using namespace sievemm::c;

struct sievemm_file {  // NOLINT(readability-identifier-naming): the header names it
  FileReader reader;
  std::vector<std::string> names = reader.names();
  std::vector<const char*> addresses = {};  ///< of those, which stay where they are when this is moved
};

namespace {

ConstTensor dense_stack(const std::vector<Matrix>& matrices) {
  const Matrix& first = matrices.front();
  if (first.rows() * first.columns() * bit_width(first.dtype()) % 8 != 0) {
    refuse("The batch's matrices of {} end inside a byte. Save them one by one.", name(first.dtype()));
  }
  const Tensor stack = zeros(first.dtype(), {std::ssize(matrices), first.rows(), first.columns()});
  const std::int64_t bytes = byte_size(first.dtype(), first.rows() * first.columns());
  for (std::int64_t i = 0; i < std::ssize(matrices); ++i) {
    copy(to_dense(matrices[i]), {stack.as<char>() + i * bytes, first.dtype(), {first.rows(), first.columns()}});
  }
  return stack;
}

}  // namespace

sievemm_status sievemm_file_open(const char* spec, sievemm_file** file) {
  return guarded(__func__, [&] {
    create(file, [&] {
      sievemm_file opened{FileReader(&required(spec, "The file's name"))};
      opened.addresses.reserve(opened.names.size());
      for (const std::string& name : opened.names) opened.addresses.push_back(name.c_str());
      return opened;
    });
  });
}

sievemm_status sievemm_file_names(const sievemm_file* file, const char* const** names, size_t* count) {
  return guarded(__func__, [&] {
    const std::vector<const char*>& addresses = required(file, "The file").addresses;
    std::tie(required(names, "names"), required(count, "count")) = std::pair(addresses.data(), addresses.size());
  });
}

sievemm_status sievemm_file_read(const sievemm_file* file, const char* name, sievemm_matrix** matrix) {
  return guarded(__func__, [&] {
    create(matrix, [&] {
      const FileReader& reader = required(file, "The file").reader;
      const std::string chosen = name != nullptr ? name : reader.only_name();
      const StoredTensor stored = reader.read(chosen);
      io::require_unscaled(fmt::format("{}:{}", reader.path(), chosen), sievemm::dtype_of(stored));
      if (const auto* read = std::get_if<Matrix>(&stored)) return held_matrices(*read);
      ConstTensor tensor = std::get<ConstTensor>(stored);
      if (tensor.rank() == 1) {
        tensor.shape.insert(tensor.shape.begin(), 1);
        tensor.strides.insert(tensor.strides.begin(), 0);
      }
      return held_matrices(tensor, nullptr);
    });
  });
}

void sievemm_file_free(sievemm_file* file) { delete file; }

sievemm_status sievemm_save(const char* path, size_t count, const char* const* names,
                            const sievemm_matrix* const* matrices) {
  return guarded(__func__, [&] {
    FileWriter writer(&required(path, "The path"));
    for (std::size_t i = 0; i < count; ++i) {
      const std::string name = &required((&required(names, "names"))[i], "A name");
      const sievemm_matrix& held = required((&required(matrices, "matrices"))[i], "A matrix");
      if (!held.is_batch) {
        writer.add_packed(name, held.matrices[0]);
      } else if (is_quantized(held.matrices[0])) {
        writer.add_packed(name, stacked(held.matrices));
      } else {
        writer.add_packed_stack(name, dense_stack(held.matrices));
      }
    }
    writer.commit();
  });
}
