#include "core/context.hpp"
#include "io/checkpoint/folder.hpp"
#include "io/format.hpp"
#include "io/formats/gzip.hpp"
#include "io/formats/mtx.hpp"
#include "io/formats/npy.hpp"
#include "io/formats/npz.hpp"
#include "io/formats/raw.hpp"
#include "io/formats/smtx.hpp"
#include "io/inputs.hpp"
#include "io/json_text.hpp"
#include "io/tensor_file.hpp"
#include "sievemm/checkpoint.hpp"

namespace sievemm {
namespace {

std::string name_after(const std::string& path) { return io::as_utf8(io::stem_of(path)); }

io::Contents named_after_file(const std::string& path, const StoredTensor& tensor) {
  io::Contents contents;
  contents.tensors.emplace(name_after(path), [tensor] { return tensor; });
  return contents;
}

std::string list_names(const io::Contents& contents) {
  constexpr int kShown = 8;
  std::string list;
  int count = 0;
  for (const auto& [tensor_name, read] : contents.tensors) {
    if (count++ == kShown) return list + " and more, which `sievemm inspect` lists";
    list += (count > 1 ? ", " : "") + tensor_name;
  }
  return count > 0 ? list : "none";
}

const std::function<StoredTensor()>& find_tensor(const io::Contents& contents, const std::string& tensor_name) {
  const auto entry = contents.tensors.find(tensor_name);
  if (entry == contents.tensors.end()) refuse("It has no tensor '{}'. It has {}.", tensor_name, list_names(contents));
  return entry->second;
}

io::Contents open_contents(const io::Spec& spec) {
  if (io::is_folder(spec.path)) return io::open_checkpoint(spec).selected();
  const io::Format format = io::input_format(spec.path);
  const io::MappedFile file = io::open_bytes(spec.path, format);
  io::Contents contents;
  switch (format) {
    case io::Format::raw: return named_after_file(spec.path, io::read_raw(file, spec.selector));
    case io::Format::npy: contents = named_after_file(spec.path, io::read_npy(file)); break;
    case io::Format::npz: contents = io::read_npz(file, name_after(spec.path)); break;
    case io::Format::mtx: contents = named_after_file(spec.path, io::read_mtx(file.bytes())); break;
    case io::Format::smtx: contents = named_after_file(spec.path, io::read_smtx(file.bytes())); break;
    case io::Format::safetensors: contents = io::read_tensors(io::read_safetensors(file)); break;
  }
  io::select_tensor(contents, spec.selector);
  return contents;
}

}  // namespace

void io::require_unscaled(const std::string& spec, DType dtype) {
  if (bit_width(dtype) != 8 || !names_a_checkpoint(spec)) return;
  if (const CheckpointReader checkpoint(spec); checkpoint.scales(checkpoint.only_name())) {
    refuse("{}: Its values need their scale. Only W may be such a tensor, and in C++ CheckpointReader gives both.",
           printable(spec));
  }
}

void io::select_tensor(Contents& contents, const std::string& tensor_name) {
  if (!tensor_name.empty()) contents.tensors = {{tensor_name, find_tensor(contents, tensor_name)}};
}

DType dtype_of(const StoredTensor& tensor) {
  const auto* matrix = std::get_if<Matrix>(&tensor);
  return matrix != nullptr ? matrix->dtype() : std::get<ConstTensor>(tensor).dtype;
}

Shape shape_of(const StoredTensor& tensor) {
  const auto* matrix = std::get_if<Matrix>(&tensor);
  if (matrix == nullptr) return std::get<ConstTensor>(tensor).shape;
  const auto* quantized = std::get_if<QuantizedForm>(&matrix->form());
  if (quantized != nullptr && quantized->batch)
    return {*quantized->batch, matrix->rows() / *quantized->batch, matrix->columns()};
  return {matrix->rows(), matrix->columns()};
}

struct FileReader::State {
  std::string path;
  io::Contents contents;
};

FileReader::FileReader(const std::string& spec) {
  const io::Spec parsed = io::parse_spec(spec);
  state_ = std::make_shared<State>(State{parsed.path, about(parsed.path, [&] { return open_contents(parsed); })});
}

FileReader::FileReader(std::string path, io::Contents contents)
    : state_(std::make_shared<State>(State{std::move(path), std::move(contents)})) {}

const std::string& FileReader::path() const { return state_->path; }

const Metadata& FileReader::metadata() const { return state_->contents.metadata; }

std::vector<std::string> FileReader::names() const {
  std::vector<std::string> result;
  for (const auto& [tensor_name, read] : state_->contents.tensors) result.push_back(tensor_name);
  return result;
}

std::string FileReader::only_name() const {
  const auto& tensors = state_->contents.tensors;
  if (tensors.empty()) refuse("{}: It holds no tensor.", printable(path()));
  if (tensors.size() > 1) {
    refuse("{0}: It holds {1} tensors: {2}. Name one, as in {0}:{3}.", printable(path()), tensors.size(),
           printable(list_names(state_->contents)), printable(tensors.begin()->first));
  }
  return tensors.begin()->first;
}

StoredTensor FileReader::read(const std::string& name) const {
  const auto make = about(path(), [&] { return find_tensor(state_->contents, name); });
  StoredTensor tensor = about(fmt::format("{}: tensor '{}'", path(), name), make);
  if (const auto* plain = std::get_if<ConstTensor>(&tensor); plain != nullptr && plain->rank() == 2) {
    return Matrix(*plain);
  }
  return tensor;
}

Matrix FileReader::read_matrix(const std::string& name) const {
  const StoredTensor tensor = read(name);
  if (const auto* matrix = std::get_if<Matrix>(&tensor)) return *matrix;
  return about(fmt::format("{}: tensor '{}'", path(), name), [&] { return Matrix(std::get<ConstTensor>(tensor)); });
}

Matrix load_matrix(const std::string& spec) {
  const FileReader file(spec);
  Matrix matrix = file.read_matrix(file.only_name());
  io::require_unscaled(spec, matrix.dtype());
  return matrix;
}

ConstTensor load_tensor(const std::string& spec) {
  const FileReader file(spec);
  const StoredTensor tensor = file.read(file.only_name());
  io::require_unscaled(spec, dtype_of(tensor));
  const auto* matrix = std::get_if<Matrix>(&tensor);
  if (matrix == nullptr) return std::get<ConstTensor>(tensor);
  if (const auto* dense = std::get_if<DenseForm>(&matrix->form())) return dense->values;
  return about(file.path(), [&] { return to_dense(*matrix); });
}

}  // namespace sievemm
