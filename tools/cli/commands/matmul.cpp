#include <chrono>
#include <nlohmann/json.hpp>

#include "api/support.hpp"
#include "cli/placement.hpp"
#include "cli/tensors/operands.hpp"
#include "core/context.hpp"
#include "io/format.hpp"
#include "io/inputs.hpp"
#include "sievemm/io.hpp"
#include "sievemm/memory.hpp"

namespace sievemm::cli {
namespace {

/// Y may replace C, if its file holds nothing else.
bool updates_in_place(const std::string& output, const std::string& c) {
  const std::string path = io::parse_spec(c).path;
  if (io::is_folder(path) || !io::same_file(output, path)) return false;
  const std::optional<io::Format> format = io::known_format(path);
  return (format != io::Format::safetensors && format != io::Format::npz) || FileReader(path).names().size() == 1;
}

std::vector<std::string> inputs_to_spare(const std::string& output, const OperandFiles& files) {
  std::vector<std::string> inputs = files.terms.inputs();
  inputs.insert(inputs.end(), {files.w, files.x});
  // C may lie in a checkpoint's folder, so then only the files that are read are spared.
  if (files.terms.c && updates_in_place(output, *files.terms.c)) return io::files_read(inputs);
  if (files.terms.c) inputs.push_back(*files.terms.c);
  return inputs;
}

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

/// Returns the seconds that the run took, without those of moving its operands.
double run_into(const Tensor& stored_y, bool transposed, const Plan& plan, const Operands& operands) {
  const Device device = stored_y.device;
  const ConstTensor x = on_device(operands.x, device);
  const Terms terms = operands.terms.on(device);
  const Clock::time_point start = Clock::now();
  plan.run(x, transposed ? stored_y.transposed() : MutableTensorView(stored_y), terms.options);
  synchronize(device);
  return seconds_since(start);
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
    FileWriter output(output_, {}, inputs_to_spare(output_, files_));
    const Operands operands = files_.load(report);
    const bool needs_floats = operands.has_own_scale && operands.dtype() == DType::s8 && !files_.out_dtype;
    const DType y_dtype = output_type(operands.dtype(), needs_floats ? DType::f32 : files_.out_dtype);
    const Shape stored_shape = oriented(ConstTensor({nullptr, y_dtype, operands.y_shape()}), files_.transpose_y).shape;
    // Announced before the work, so that a format that can't hold it is refused at once.
    ConstTensor y;
    output.add("y", y_dtype, stored_shape, [&] { return y; });

    placement_.quantization = quantize_options_of(operands.w.front());
    const Weight weight = pack(operands, report);
    const Device device = weight.device();
    placement_.plan.tokens = operands.tokens();
    placement_.plan.x_dtype = operands.x.dtype;
    const Clock::time_point start = Clock::now();
    const Plan plan(weight, placement_.plan);
    const double plan_seconds = seconds_since(start);
    const Tensor result = empty(y_dtype, stored_shape, device);
    const double run_seconds = run_into(result, files_.transpose_y, plan, operands);
    y = device.is_cuda() ? copy_to(result, cpu()) : result;
    output.commit();

    report.print_line(fmt::format("Wrote {} ({} {}) from {}, layout {}, kernel {}.", output_, to_string(stored_shape),
                                  name(y_dtype), name(device), name(plan.layout()), plan.kernel()));
    report.set_json({{"device", name(device)},
                     {"layout", name(plan.layout())},
                     {"kernel", plan.kernel()},
                     {"m", weight.rows()},
                     {"k", weight.columns()},
                     {"n", placement_.plan.tokens},
                     {"batch", weight.batch() ? Json(*weight.batch()) : Json()},
                     {"dtype", type_name(weight.dtype(), weight.precision())},
                     {"x_dtype", type_name(operands.x.dtype, weight.precision())},
                     {"out_dtype", name(y_dtype)},
                     {"nonzeros", weight.nonzeros()},
                     {"weight_bytes", weight.bytes()},
                     {"plan_seconds", plan_seconds},
                     {"run_seconds", run_seconds},
                     {"output", output_},
                     {"shape", stored_shape}});
    return Status::success;
  }

 private:
  Weight pack(const Operands& operands, const Report& report) const {
    const DType dtype = operands.w.front().dtype();
    WeightOptions options{.precision = operands.precision, .tokens = {operands.tokens()}};
    if (const std::string why = why_unfit(operands.w, options); !why.empty()) refuse("{}: {}", files_.w, why);
    options.device = placement_.choose(dtype, report, options.precision, operands.w);
    const auto has_pattern = [&] { return why_not_in_pattern(operands.w, options).empty(); };
    options.layout = placement_.layout_for_shape(*options.device, dtype, options.precision, has_pattern, report);
    return about(files_.w,
                 [&] { return operands.batched ? Weight(operands.w, options) : Weight(operands.w.front(), options); });
  }

  OperandFiles files_;
  Placement placement_;
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> matmul_command() { return std::make_unique<Matmul>(); }

}  // namespace sievemm::cli
