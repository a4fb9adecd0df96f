#include "cli/tensors/rewrite.hpp"
#include "core/context.hpp"
#include "io/checkpoint/scales.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm::cli {
namespace {

class Unpack final : public Rewrite {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = Rewrite::options();
    all.push_back(
        flag("--dequantize", "Write the real values of quantised matrices, in the model's type", dequantizes_));
    return all;
  }

 private:
  Taken taken() const override { return Taken::everything; }

  QuantizedOutput quantized_output() const override {
    return dequantizes_ ? QuantizedOutput::plain : QuantizedOutput::portable;
  }

  static ConstTensor real_values(const Source& source, const std::string& tensor_name, const StoredTensor& tensor,
                                 DType dtype) {
    if (source.checkpoint() != nullptr) return source.checkpoint()->real_values(tensor_name, dtype);
    const std::optional<LayerScales> scales = source.scales(tensor_name);
    return about(fmt::format("tensor '{}'", tensor_name), [&] {
      if (scales) return ConstTensor(io::times_scales(io::dense(tensor), scales->weight, false, dtype));
      const Tensor real = dequantize(std::get<Matrix>(tensor), dtype);
      return ConstTensor({real.data, real.dtype, shape_of(tensor)}, real.owner);
    });
  }

  void rewrite(const Chosen& chosen, TensorWriter& output, Listed& row) const override {
    const auto& [source, tensor_name, tensor, again] = chosen;
    row = source.listed(tensor_name, tensor);
    const bool holds_its_scales = row.form == FormKind::quantized;
    if (holds_its_scales && !dequantizes_) {
      return output.add_quantized(row.name, std::get<Matrix>(tensor),
                                  [read = again] { return std::get<Matrix>(read()); });
    }
    row.form = FormKind::dense;
    row.quantization.reset();
    if (!holds_its_scales && !(dequantizes_ && source.scales(row.name))) {
      return output.add(row.name, row.dtype, row.shape, [read = again] { return io::dense(read()); });
    }
    const CheckpointReader* model = source.checkpoint();
    if (!holds_its_scales) row.dtype = (model != nullptr ? model->model_dtype() : std::nullopt).value_or(DType::f32);
    if (model != nullptr) row.shape = model->real_shape(row.name);
    output.add(row.name, row.dtype, row.shape,
               [&input = source, &row, read = again] { return real_values(input, row.name, read(), row.dtype); });
  }

  bool dequantizes_ = false;
};

}  // namespace

std::unique_ptr<Command> unpack_command() { return std::make_unique<Unpack>(); }

}  // namespace sievemm::cli
