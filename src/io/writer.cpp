#include <algorithm>
#include <optional>
#include <set>

#include "core/context.hpp"
#include "io/format.hpp"
#include "io/formats/mtx.hpp"
#include "io/formats/npy.hpp"
#include "io/formats/packed.hpp"
#include "io/formats/quantized.hpp"
#include "io/output_file.hpp"
#include "io/tensor_file.hpp"
#include "sievemm/io.hpp"
#include "sparsity/quantized/parts.hpp"

namespace sievemm {

struct FileWriter::State {
  State(const std::string& file_path, Metadata entries, const std::vector<std::string>& inputs)
      : path(file_path), format(io::output_format(file_path)), file({file_path, inputs}), metadata(std::move(entries)) {
    io::require_storable(metadata);
    if (format != io::Format::safetensors && !metadata.empty()) {
      refuse("This format holds no metadata. Write a .safetensors file, or leave the metadata out.");
    }
  }

  void add(io::Pending tensors) {
    if (format != io::Format::safetensors && !pending.empty()) {
      refuse("This format holds one tensor, and there are more. Write a .safetensors file, or name one as FILE:NAME.");
    }
    if (!names.insert(tensors.name).second) refuse("The tensor '{}' was added twice.", tensors.name);
    if (format == io::Format::npy)
      header = io::npy_header(tensors.declarations[0].dtype, tensors.declarations[0].shape);
    if (format == io::Format::mtx) io::require_fits_mtx(tensors.declarations[0].dtype, tensors.declarations[0].shape);
    pending.push_back(std::move(tensors));
  }

  void require_packable() const {
    if (format == io::Format::safetensors) return;
    refuse("{}: A packed file is a safetensors file. Give it the extension .safetensors, or .mtx for text.",
           printable(path));
  }

  void write_single() {
    if (pending.empty()) refuse("This format holds one tensor, and there is none. Write a .safetensors file.");
    if (coordinates) return io::write_mtx(*coordinates, file);
    io::make_each(pending[0], [&](const io::Declaration&, const ConstTensor& tensor) {
      if (format == io::Format::mtx) return io::write_mtx(TensorView(tensor), file);
      file.write_at(0, header);
      file.write_at(std::ssize(header), io::bytes_of(tensor));
    });
  }

  std::string path;
  io::Format format;
  io::OutputFile file;
  Metadata metadata;
  std::set<std::string> names;
  std::vector<io::Pending> pending;
  std::optional<Matrix> coordinates;  ///< the sparse matrix of a Matrix Market file
  std::string header;
};

FileWriter::FileWriter(const std::string& path, Metadata metadata, const std::vector<std::string>& inputs)
    : state_(about(path, [&] { return std::make_unique<State>(path, std::move(metadata), inputs); })) {}

FileWriter::~FileWriter() = default;

void TensorWriter::add(const std::string& name, const ConstTensor& tensor) {
  add(name, tensor.dtype, tensor.shape, [tensor] { return tensor; });
}

void FileWriter::add(const std::string& name, DType dtype, const Shape& shape, std::function<ConstTensor()> make) {
  about(state_->path, [&] { state_->add(io::plain_tensor({name, dtype, shape}, std::move(make))); });
}

FormKind FileWriter::add_packed(const std::string& name, const Matrix& matrix, std::function<Matrix()> again) {
  if (state_->format != io::Format::safetensors) about(state_->path, [&] { require_elements(matrix); });
  if (state_->format == io::Format::mtx) {
    add(name, matrix.dtype(), {matrix.rows(), matrix.columns()}, nullptr);
    state_->coordinates = form_kind(matrix) == FormKind::dense ? to_form(matrix, FormKind::csr) : matrix;
    return FormKind::csr;
  }
  state_->require_packable();
  io::Pending tensors = (is_quantized(matrix) ? io::pack_quantized : io::pack_matrix)(name, matrix, std::move(again));
  const FormKind form = is_quantized(matrix) ? FormKind::quantized : tensors.packed.value_or(FormKind::dense);
  about(state_->path, [&] { state_->add(std::move(tensors)); });
  return form;
}

FormKind FileWriter::add_packed_stack(const std::string& name, const ConstTensor& stack,
                                      std::function<ConstTensor()> again) {
  state_->require_packable();
  io::Pending tensors = io::pack_stack(name, stack, std::move(again));
  const FormKind form = tensors.packed.value_or(FormKind::dense);
  about(state_->path, [&] { state_->add(std::move(tensors)); });
  return form;
}

std::int64_t FileWriter::commit() {
  return about(state_->path, [&] {
    if (state_->format == io::Format::safetensors) {
      io::require_read_back({state_->names.begin(), state_->names.end()});
      io::write_tensors(
          state_->file, state_->pending, state_->metadata,
          std::ranges::any_of(state_->pending, [](const auto& entry) { return entry.packed.has_value(); }));
    } else {
      state_->write_single();
    }
    return state_->file.commit();
  });
}

}  // namespace sievemm
