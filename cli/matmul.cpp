#include <nlohmann/json.hpp>

#include "core/fail.hpp"
#include "io/format.hpp"
#include "operands.hpp"
#include "placement.hpp"
#include "rewrite.hpp"
#include "sievemm/io.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::cli {
namespace {

Tensor run_on(Device device, const Plan& plan, const Operands& operands, DType y_dtype) {
  const Tensor x = copy_to(operands.x, device);
  const std::optional<Tensor> bias = operands.bias ? std::optional(copy_to(*operands.bias, device)) : std::nullopt;
  Tensor y = empty(y_dtype, operands.y_shape(), device);
  plan.run(x, y, {.bias = bias});
  if (!device.is_cuda()) return y;
  synchronize(device);
  return copy_to(y, cpu());
}

class Matmul final : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> all = files_.options();
    all.push_back(required({"-o,--output", "FILE", "Where to write Y; the extension names the format", into(output_)}));
    placement_.add_options(all);
    return all;
  }

  Status run(Report& report) override {
    if (placement_.device) require_usable(*placement_.device);
    for (const std::string& input : {files_.w, files_.x, files_.bias.value_or("")}) {
      require_distinct(output_, io::parse_spec(input).path);
    }
    FileWriter output(output_);
    const Operands operands = files_.load(report);
    const DType y_dtype = output_type(operands.dtype(), files_.out_dtype);
    const Shape stored_shape = oriented(ConstTensor({nullptr, y_dtype, operands.y_shape()}), files_.transpose_y).shape;
    // Announced before the work, so that a format that can't hold it is refused at once.
    ConstTensor y;
    output.add("y", y_dtype, stored_shape, [&] { return oriented(y, files_.transpose_y); });

    const Device device = placement_.choose(operands.dtype(), report);
    const Weight weight(operands.w, {.device = device, .layout = placement_.layout});
    placement_.plan.tokens = element_count({operands.x.shape.begin(), operands.x.shape.end() - 1});
    const Plan plan(weight, placement_.plan);
    y = run_on(device, plan, operands, y_dtype);
    output.commit();

    report.print(fmt::format("Wrote {} ({} {}) from {}, layout {}, kernel {}.\n", output_, to_string(stored_shape),
                             name(y_dtype), name(device), name(weight.layout()), plan.kernel()));
    report.set_json({{"device", name(device)},
                     {"layout", name(weight.layout())},
                     {"kernel", plan.kernel()},
                     {"m", weight.rows()},
                     {"k", weight.columns()},
                     {"n", placement_.plan.tokens},
                     {"dtype", name(weight.dtype())},
                     {"out_dtype", name(y_dtype)},
                     {"nonzeros", weight.nonzeros()},
                     {"weight_bytes", weight.bytes()},
                     {"output", output_},
                     {"shape", stored_shape}});
    return Status::success;
  }

 private:
  OperandFiles files_;
  Placement placement_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> matmul_command() { return std::make_unique<Matmul>(); }

}  // namespace sievemm::cli
