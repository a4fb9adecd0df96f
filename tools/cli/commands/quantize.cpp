#include "cli/quantization.hpp"
#include "cli/tensors/rewrite.hpp"
#include "core/context.hpp"

namespace sievemm::cli {
namespace {

class Quantize final : public Rewrite {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = Rewrite::options();
    for (Option& option : all) {
      if (option.names == "W") option.help = "A matrix, or a whole file of tensors";
      if (option.names == "-o,--output") option.help = "The .safetensors file to write";
    }
    flags_.add_options(all, true);
    return all;
  }

 private:
  void check_options() const override { flags_.chosen(); }
  Taken taken() const override { return Taken::weights; }

  void check_input(const Source& input) const override {
    if (!input.is_model()) return;
    refuse(
        "{}: It is a model's checkpoint, and quantize takes a matrix or a file of them. Name one, as FOLDER:NAME, or "
        "use `sievemm compress` for the model.",
        input.path());
  }

  void rewrite(const Chosen& chosen, TensorWriter& output, Listed& row) const override {
    const auto make = [options = flags_.chosen().value(), &source = chosen.source, tensor_name = chosen.name,
                       again = chosen.again] {
      const Matrix weights = source.oriented(tensor_name, std::get<Matrix>(again()));
      return about(fmt::format("{}: tensor '{}'", source.path(), tensor_name), [&] {
        return quantize(weights.dtype() == DType::f64 ? with_dtype(weights, DType::f32) : weights, options);
      });
    };
    const Matrix quantized = make();
    row = describe(chosen.name, quantized);
    output.add_packed(chosen.name, quantized, make);
  }

  QuantizationFlags flags_;
};

}  // namespace

std::unique_ptr<Command> quantize_command() { return std::make_unique<Quantize>(); }

}  // namespace sievemm::cli
