#include "cli/tensors/rewrite.hpp"
#include "core/context.hpp"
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

  static ConstTensor real_values(const StoredTensor& tensor) {
    const Tensor real = dequantize(std::get<Matrix>(tensor), dtype_of(tensor));
    return ConstTensor({real.data, real.dtype, shape_of(tensor)}, real.owner);
  }

  void rewrite(const Chosen& chosen, TensorWriter& output, Listed& row) const override {
    row = chosen.source.listed(chosen.name, chosen.tensor);
    const bool was_quantized = row.form == FormKind::quantized;
    if (was_quantized && !dequantizes_) {
      output.add_packed(row.name, std::get<Matrix>(chosen.tensor),
                        [again = chosen.again] { return std::get<Matrix>(again()); });
      return;
    }
    // Its scale is a tensor of its own, which would stay beside the codes.
    if (dequantizes_ && bit_width(row.dtype) == 8 && chosen.source.scales(row.name)) {
      refuse("{}: '{}' has a separate scale, which --dequantize does not apply. Drop the flag to keep both.",
             chosen.source.path(), row.name);
    }
    row.form = FormKind::dense;
    row.quantization.reset();
    output.add(row.name, row.dtype, row.shape, [was_quantized, tensor_name = row.name, again = chosen.again] {
      return was_quantized ? about(fmt::format("tensor '{}'", tensor_name), [&] { return real_values(again()); })
                           : io::dense(again());
    });
  }

  bool dequantizes_ = false;
};

}  // namespace

std::unique_ptr<Command> unpack_command() { return std::make_unique<Unpack>(); }

}  // namespace sievemm::cli
