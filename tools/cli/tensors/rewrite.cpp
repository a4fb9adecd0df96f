#include "cli/tensors/rewrite.hpp"

#include <algorithm>
#include <set>

#include "cli/interruption.hpp"
#include "cli/output/progress.hpp"
#include "cli/threads.hpp"
#include "core/fail.hpp"
#include "io/checkpoint/scales.hpp"
#include "io/contents.hpp"
#include "io/format.hpp"
#include "sievemm/quantize.hpp"

namespace sievemm::cli {
namespace {

/// A packed matrix stays packed. But one that compressed-tensors stored must not make a folder need sievemm to load.
void pass_through(const Chosen& chosen, TensorWriter& output) {
  const auto& [input, tensor_name, tensor, again] = chosen;
  const auto* matrix = std::get_if<Matrix>(&tensor);
  const bool may_pack = input.checkpoint() == nullptr || input.checkpoint()->is_packed();
  if (matrix != nullptr && is_quantized(*matrix) && !may_pack) {
    output.add_quantized(tensor_name, *matrix, [read = again] { return std::get<Matrix>(read()); });
  } else if (may_pack && input.form(tensor_name, tensor) != FormKind::dense) {
    add_packed(chosen, output);
  } else {
    output.add(tensor_name, dtype_of(tensor), shape_of(tensor), [read = again] { return io::dense(read()); });
  }
}

std::unique_ptr<TensorWriter> open_output(const std::string& path, const Source& input, bool as_folder,
                                          QuantizedOutput quantized) {
  if (as_folder) return std::make_unique<CheckpointWriter>(path, *input.checkpoint(), quantized);
  const bool has_metadata = io::known_format(path) == io::Format::safetensors;
  return std::make_unique<FileWriter>(path, has_metadata ? input.metadata() : Metadata(), std::vector{input.path()});
}

/// Without its scale, an 8-bit weight would read as its codes.
void add_companions(const Source& input, const std::string& path, TensorWriter& output) {
  for (const auto& [tensor_name, tensor] : input.companions()) {
    if (io::output_format(path) != io::Format::safetensors) {
      refuse("{}: This format holds one tensor, and '{}' comes with '{}'. Write a .safetensors file.", path,
             input.only_name(), tensor_name);
    }
    output.add(tensor_name, tensor);
  }
}

/// The scales that a model of real values has no use for.
std::set<std::string> spent_scales(const Source& input, const Chooser& chooser) {
  const bool has_config = input.checkpoint() != nullptr && !input.checkpoint()->quantization().empty();
  std::set<std::string> spent;
  for (const std::string& tensor_name : input.names()) {
    if (has_config && io::is_cache_scale(tensor_name)) spent.insert(tensor_name);
    const std::vector<std::string> beside = input.scales_beside(tensor_name);
    if (beside.empty() || io::is_scale(tensor_name) || !chooser.is_named(tensor_name)) continue;
    if ((has_config && tensor_name.ends_with(io::kWeight)) || input.scales(tensor_name)) {
      spent.insert(beside.begin(), beside.end());
    }
  }
  return spent;
}

void note_left_out(const Source& input, const std::vector<std::string>& names, const Report& report) {
  constexpr std::size_t kShown = 8;
  if (names.empty()) return;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), kShown); ++i)
    list += fmt::format("{}{}", i > 0 ? ", " : "", names[i]);
  report.note(fmt::format("{}: Other weights and unreadable entries are not copied: {}{}.", input.path(), list,
                          names.size() > kShown ? " and more" : ""));
}

}  // namespace

FormKind add_packed(const Chosen& chosen, TensorWriter& output) {
  if (const auto* matrix = std::get_if<Matrix>(&chosen.tensor)) {
    return output.add_packed(chosen.name, *matrix, [again = chosen.again] { return std::get<Matrix>(again()); });
  }
  return output.add_packed_stack(chosen.name, io::dense(chosen.tensor),
                                 [again = chosen.again] { return io::dense(again()); });
}

std::vector<Option> Rewrite::options() {
  std::vector<Option> all = chooser_.options();
  all.push_back(
      required({"-o,--output", "FILE|FOLDER",
                "The file to write, whose extension names the format; for a checkpoint, a new folder", into(output_)}));
  all.push_back(threads_option());
  return all;
}

Status Rewrite::run(Report& report) {
  check_options();
  const Source input = chooser_.open(report);
  const std::vector<std::string> names = input.names();
  const bool as_folder = input.is_whole_checkpoint() && !io::has_known_extension(output_);
  const std::vector<std::string> left_out = as_folder ? input.checkpoint()->left_out() : std::vector<std::string>();

  check_input(input);
  const bool dequantizes = quantized_output() == QuantizedOutput::plain;
  if (dequantizes && as_folder && chooser_.has_filters()) {
    refuse(
        "{}: --dequantize takes a whole model, since its config can't describe a part. Drop --include and --exclude.",
        input.path());
  }
  std::optional<Interruption> interruption;  // outlives the output, which removes what is unfinished
  if (as_folder || names.size() > 1) interruption.emplace();
  const std::unique_ptr<TensorWriter> output = open_output(output_, input, as_folder, quantized_output());
  std::optional<Progress> progress(std::in_place, "Reading", names.size());
  std::vector<Listed> rows;
  rows.reserve(names.size());  // rewrite() may keep a reference to its row
  const std::set<std::string> spent = dequantizes ? spent_scales(input, chooser_) : std::set<std::string>();
  for (const std::string& tensor_name : names) {
    if (spent.contains(tensor_name)) continue;
    const auto read = [&input, &progress, &tensor_name] {
      Interruption::check();
      if (progress) progress->step(tensor_name);
      return input.read(tensor_name);
    };
    const StoredTensor tensor = read();
    if (chooser_.takes(input, tensor_name, tensor, taken())) {
      rewrite({input, tensor_name, tensor, read}, *output, rows.emplace_back(Listed{tensor_name, {}}));
    } else {
      pass_through({input, tensor_name, tensor, read}, *output);
    }
  }
  progress.reset();
  if (!dequantizes) add_companions(input, output_, *output);
  // unpack also moves a tensor of any rank from one format to another.
  if (taken() != Taken::everything) chooser_.require_some(input, report);

  progress.emplace("Writing", names.size());
  const std::int64_t bytes = output->commit();
  progress.reset();
  note_left_out(input, left_out, report);
  report_tensors(rows, Written{output_, bytes}, report);
  return Status::success;
}

}  // namespace sievemm::cli
