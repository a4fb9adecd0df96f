// Files of tensors: .safetensors (packed or plain), .npy, .npz, .mtx, .smtx and .raw, some of them gzipped. The
// extension names the format. Every error names the file, and the tensor.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "sievemm/forms.hpp"
#include "sievemm/matrix.hpp"
#include "sievemm/tensor.hpp"

namespace sievemm {

namespace io {
struct Contents;
}

using Metadata = std::map<std::string, std::string>;

/// A Matrix, in the form that its file has, if it has two dimensions; otherwise a plain tensor, or the Matrix of a
/// quantised stack. It keeps the file mapped, and its elements are aligned to their size.
using StoredTensor = std::variant<ConstTensor, Matrix>;

DType dtype_of(const StoredTensor& tensor);
Shape shape_of(const StoredTensor& tensor);

/// An open file. The parts of a packed matrix count as one tensor T, and so do those of compressed-tensors, and T_orig
/// and T_mask, whose product it is. A format without names uses the file's stem.
class FileReader {
 public:
  /// `spec` is "FILE", "FILE:NAME" for one of its tensors, or "FILE.raw:bf16:4096x512". A checkpoint folder may
  /// stand for FILE.
  explicit FileReader(const std::string& spec);

  const std::string& path() const;
  /// In alphabetical order.
  std::vector<std::string> names() const;
  /// Throws InputError unless there is exactly one tensor.
  std::string only_name() const;
  /// Without the packed format's own entries.
  const Metadata& metadata() const;

  /// Checks the tensor's checksums, if it has any, and its sizes and offsets. The pages that the result maps leave
  /// the process's memory with its last copy.
  StoredTensor read(const std::string& name) const;
  /// Also throws InputError unless it has two dimensions.
  Matrix read_matrix(const std::string& name) const;

 protected:
  FileReader(std::string path, io::Contents contents);

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

/// The one tensor that `spec` names, in its stored form. Both refuse a checkpoint's weight that has a scale.
Matrix load_matrix(const std::string& spec);
/// The one tensor that `spec` names, dense, with any strides.
ConstTensor load_tensor(const std::string& spec);

/// Collects host tensors, and writes them in commit(). The output appears whole or not at all.
class TensorWriter {
 public:
  TensorWriter() = default;
  TensorWriter(const TensorWriter&) = delete;
  TensorWriter& operator=(const TensorWriter&) = delete;
  virtual ~TensorWriter() = default;

  void add(const std::string& name, const ConstTensor& tensor);
  /// commit() calls `make` and drops its result once written, so that only one such tensor is in memory at a time.
  virtual void add(const std::string& name, DType dtype, const Shape& shape, std::function<ConstTensor()> make) = 0;
  /// Stores it in its smallest form, which it returns, and gives the output a format version and checksums. With
  /// `again`, which must make the same matrix, `matrix` is only measured, and need not stay in memory until commit().
  /// A quantised matrix stays so, which only a .safetensors file can hold.
  virtual FormKind add_packed(const std::string& name, const Matrix& matrix, std::function<Matrix()> again = {}) = 0;
  /// As add_packed(), for a 3-D tensor, which is stored dense or as a bitmask. It reads back as a dense tensor.
  virtual FormKind add_packed_stack(const std::string& name, const ConstTensor& stack,
                                    std::function<ConstTensor()> again = {}) = 0;
  /// As add_packed(), but a checkpoint stays one that other programs load, if it can.
  virtual void add_quantized(const std::string& name, const Matrix& matrix, std::function<Matrix()> again = {}) {
    add_packed(name, matrix, std::move(again));
  }

  /// Returns the output's size in bytes. Call it once. Refuses names that would load as the parts of one weight.
  virtual std::int64_t commit() = 0;
};

class FileWriter final : public TensorWriter {
 public:
  /// Fails at once if `path` can't be written. Only .safetensors holds metadata, packed matrices or several tensors.
  /// The file may not replace any of the `inputs`, which are named as for FileReader, and is no more open than they
  /// are.
  explicit FileWriter(const std::string& path, Metadata metadata = {}, const std::vector<std::string>& inputs = {});
  ~FileWriter() override;

  using TensorWriter::add;
  void add(const std::string& name, DType dtype, const Shape& shape, std::function<ConstTensor()> make) override;
  /// A .mtx file gets the nonzeros as coordinates, which count as csr.
  FormKind add_packed(const std::string& name, const Matrix& matrix, std::function<Matrix()> again = {}) override;
  FormKind add_packed_stack(const std::string& name, const ConstTensor& stack,
                            std::function<ConstTensor()> again = {}) override;
  std::int64_t commit() override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sievemm
