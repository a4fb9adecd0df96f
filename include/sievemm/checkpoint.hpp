// Hugging Face checkpoint folders: config.json, safetensors files, and whatever else the model needs, such as its
// tokenizer. docs/reference/checkpoints.md describes the forms that are read and the packed one that is written.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sievemm/io.hpp"

namespace sievemm {

namespace io {
struct Checkpoint;
}

/// Whether `spec` is "FOLDER" or "FOLDER:NAME".
bool names_a_folder(const std::string& spec);
/// Whether it names a folder or one of its shards, which has config.json beside it.
bool names_a_checkpoint(const std::string& spec);

/// Whether an 8-bit layer rounds X to the type of its weights, and what it divides X by first.
enum class InputRounding : std::uint8_t {
  none,     ///< only the weights are quantised
  token,    ///< each token's largest magnitude becomes the type's
  tensor,   ///< the same for all tokens together
  fixed,    ///< the stored LayerScales::input
  skipped,  ///< the checkpoint rounds in some other way, and sievemm leaves X as it is
};

/// One layer of all the experts of a mixture, in one tensor: `experts` matrices of one size, one after another.
struct ExpertStack {
  std::int64_t experts = 0;
  bool is_transposed = false;  ///< each is stored [in, out]
  bool is_packed = false;      ///< it is stored as a bitmask, which reading expands
};

/// What an 8-bit layer's stored values are multiplied by. Both are f32 vectors.
struct LayerScales {
  ConstTensor weight;                ///< one number, or one for each output feature
  std::optional<ConstTensor> input;  ///< one number, for InputRounding::fixed
};

/// An open folder, whose shards read as one file. A weight has its name and its shape in the model's state_dict,
/// however it is stored: dense, with a mask, by compressed-tensors or packed. One that is_quantized() is the exception:
/// it is [out, in], or [experts, out, in].
class CheckpointReader : public FileReader {
 public:
  /// `spec` is "FOLDER", or "FOLDER/SHARD" for the tensors in that file; ":NAME" after either names one tensor. Refuses
  /// a quantisation that sievemm can't read.
  explicit CheckpointReader(const std::string& spec);
  /// The config of `folder`, with host tensors that were read in another way, as they are stored.
  CheckpointReader(const std::string& folder, std::map<std::string, ConstTensor> tensors, Metadata metadata = {});

  /// The text of config.json as it would be if every weight were stored dense. It has a quantization_config only if
  /// the model is quantised.
  const std::string& config() const;
  /// The text of that quantization_config, or of the one that stands for hf_quant_config.json. Empty without either.
  const std::string& quantization() const;
  /// Whether its quant_method is "sievemm".
  bool is_packed() const;

  /// Whether `tensor`, which read(name) gave, is the weight of a linear layer, and not an embedding, a norm, a router
  /// or an output head. It goes by the name, the shape and the config.
  bool is_linear(const std::string& name, const StoredTensor& tensor) const;
  /// Whether it is stored [in, out], as GPT-2's Conv1D has it, so that W is its transpose.
  bool is_transposed(const std::string& name) const;
  /// Whether the model has it so. A quantised weight is stored [out, in] even then.
  bool is_transposed_in_model(const std::string& name) const;
  /// Whether it belongs to a router of experts.
  bool is_router(const std::string& name) const;
  /// Empty unless it holds a layer of several experts.
  std::optional<ExpertStack> stack(const std::string& name) const;

  /// Whether read(name) gives a Matrix in the quantised form, which holds its own scales.
  bool is_quantized(const std::string& name) const;
  /// The tensors that hold such a weight in the checkpoint's format. Empty in sievemm's own.
  std::map<std::string, ConstTensor> stored_tensors(const std::string& name) const;
  /// A tensor as a model of floats has it, with every scale applied.
  Tensor real_values(const std::string& name, DType dtype) const;
  Shape real_shape(const std::string& name) const;
  /// Empty unless the config names one.
  std::optional<DType> model_dtype() const;

  /// Empty unless read(name) gives 8-bit values that lack their scale. Refuses values that need anything else.
  std::optional<LayerScales> scales(const std::string& name) const;
  /// `layer` is its name in the loaded model, if that is known: the config may go by either.
  InputRounding input_rounding(const std::string& name, const std::string& layer = "") const;
  /// For InputRounding::fixed: one f32.
  std::optional<ConstTensor> input_scale(const std::string& name) const;
  /// The scales and zero points of its layer that are tensors of their own, as they are stored.
  std::map<std::string, ConstTensor> scale_tensors(const std::string& name) const;

  /// The files and subfolders that a copy leaves out, such as the same weights in other formats.
  std::vector<std::string> left_out() const;

 private:
  friend class CheckpointWriter;
  explicit CheckpointReader(std::shared_ptr<const io::Checkpoint> checkpoint);

  std::shared_ptr<const io::Checkpoint> checkpoint_;
};

struct CheckpointOptions {
  std::string config;  ///< the text of config.json
  Metadata metadata = {{"format", "pt"}};
  /// Tensors fill the shards in the order in which they are added. A larger tensor gets a shard of its own.
  std::int64_t max_shard_bytes = 5'000'000'000;
  /// Lets the folder hold files already. An earlier checkpoint's weights and config are replaced; other files stay.
  bool replace = false;
};

/// What a copy of a checkpoint does with quantised matrices.
enum class QuantizedOutput : std::uint8_t {
  as_stored,  ///< those that are unchanged keep the source's format, and others get sievemm's own
  portable,   ///< the same, but compressed-tensors' in place of any format that only sievemm reads
  plain,      ///< the config says nothing of quantisation. Any matrix that still has it gets sievemm's own format
};

/// Writes a folder, which appears whole or not at all. If any matrix is stored in a sparse form or in sievemm's own
/// quantised one, this is a packed checkpoint, and its config says so.
class CheckpointWriter final : public TensorWriter {
 public:
  /// Fails at once if `folder` can't be written, or holds anything.
  CheckpointWriter(const std::string& folder, CheckpointOptions options);
  /// Takes the config, the metadata and the other files from `source`, and puts each tensor in the shard that it had.
  CheckpointWriter(const std::string& folder, const CheckpointReader& source,
                   QuantizedOutput quantized = QuantizedOutput::as_stored);
  ~CheckpointWriter() override;

  using TensorWriter::add;
  void add(const std::string& name, DType dtype, const Shape& shape, std::function<ConstTensor()> make) override;
  FormKind add_packed(const std::string& name, const Matrix& matrix, std::function<Matrix()> again = {}) override;
  FormKind add_packed_stack(const std::string& name, const ConstTensor& stack,
                            std::function<ConstTensor()> again = {}) override;
  void add_quantized(const std::string& name, const Matrix& matrix, std::function<Matrix()> again = {}) override;
  /// Returns the size of all its files.
  std::int64_t commit() override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// For a program that writes the shards itself, as transformers does. It may spread the tensors over them in any way,
// and give each shard the whole of `metadata`.

/// The tensors that stand for `matrix` in a packed checkpoint, by name. Their entries are added to `metadata`.
std::map<std::string, ConstTensor> packed_tensors(const std::string& name, const Matrix& matrix, Metadata& metadata);

/// Adds the entry that each other tensor of a packed checkpoint needs. For a host tensor.
void record_checksum(const std::string& name, const TensorView& tensor, Metadata& metadata);

/// The text of a config.json with the quantization_config of a packed checkpoint. One with a quantised Matrix has
/// version 2.
std::string packed_config(const std::string& config, int version = 1);

}  // namespace sievemm
