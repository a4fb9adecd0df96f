// The quantised formats of checkpoints.
//
// An input is a quantization_config, a NUL, lines of `NAME TYPE SIZE...`, a NUL, then the tensors' bytes in turn.
#include "harness.hpp"
#include "io/checkpoint/quantized/exporting.hpp"
#include "io/checkpoint/quantized/joining.hpp"
#include "io/tensor_file.hpp"
#include "reading.hpp"

namespace sievemm::fuzz {

void run(std::string_view input) {
  const io::Quantization quantization{std::string(take_until(input, '\0'))};
  io::Safetensors file;
  for (std::string_view lines = take_until(input, '\0'); !lines.empty();) {
    std::string_view line = take_until(lines, '\n');
    const std::string tensor_name(take_until(line, ' '));
    file.tensors[tensor_name] = take_tensor(line, input);
  }
  io::Contents contents = io::read_tensors(std::move(file));
  for (const auto& [weight_name, layer] : io::join_quantized_layers(contents, {}, quantization)) {
    const StoredTensor weight = contents.tensors.at(weight_name)();
    require(shape_of(weight) == layer.shape(), "a weight has the shape that it announces");
    use(weight);
    io::exported(std::get<Matrix>(weight));
  }
}

}  // namespace sievemm::fuzz
